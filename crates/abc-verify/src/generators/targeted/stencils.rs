//! Time loops over a stencil, its border loops and a copy. They run long enough to show a slowdown.

use super::Grammar;

#[rustfmt::skip]
pub const GRAMMAR: Grammar = Grammar(&[
    ("program", &["\
#include <stdio.h>
enum { SIZE = $size, STEP_COUNT = 6000000 / SIZE / SIZE };
typedef $element Element;
static Element grids[3][SIZE][SIZE];
$inlining void advance(int size, Element (*$aliasing next)[@row], Element (*$aliasing current)[@row], Element (*source)[@row], Element rate) {
  int last = @row - 1;
  for (int step = 0; step < STEP_COUNT; step++) {
    $step
  }
}
int main(int count, char **arguments) {
  for (int y = 0; y < SIZE; y++)
    for (int x = 0; x < SIZE; x++) grids[1][y][x] = (y * 7 + x * 3) % 11, grids[2][y][x] = (x + y) % 3;
  advance(SIZE + count - 1, grids[0], grids[1], grids[2], 8 + count);
  double sum = 0;
  for (int y = 0; y < SIZE; y++)
    for (int x = 0; x < SIZE; x++) sum += grids[1][y][x] + grids[0][y][x];
  printf(\"%a\\n\", sum);
}
"]),
    ("size", &["100", "256", "300", "512", "512", "1000"]),
    ("element", &["double", "double", "float", "int"]),
    ("inlining", &["__attribute__((noinline))", "__attribute__((noinline))", "static"]),
    ("aliasing", &["restrict", ""]),
    ("row", &["SIZE", "size"]),
    ("step", &[
        "$interior\n$rows\n$columns\n$update", "$columns\n$rows\n$interior\n$update", "$interior\n$columns\n$update",
        "$rows\n$interior\n$columns\n$update", "$sweep\n$columns\n$update",
    ]),
    ("nest", &["for (int y = 1; y < last; y++) for (int x = 1; x < last; x++)"]),
    ("interior", &[
        "$nest next[y][x] = current[y][x] + (current[y - 1][x] + current[y + 1][x] + current[y][x - 1] + current[y][x + 1] - 4 * current[y][x]) / rate;",
        "$nest next[y][x] = (current[y - 1][x] + current[y + 1][x] + current[y][x - 1] + current[y][x + 1] + source[y][x]) / 4;",
        "$nest next[y][x] = (current[y - 1][x - 1] + current[y - 1][x + 1] + current[y + 1][x - 1] + current[y + 1][x + 1] + 4 * current[y][x]) / 8;",
        "$nest next[y][x] = current[y][x] - (current[y][x] - current[y - 1][x]) / 2 + source[y][x];",
    ]),
    ("sweep", &[
        "$nest next[y][x] = (next[y][x - 1] + next[y - 1][x] + current[y][x + 1] + current[y + 1][x]) / 4;",
        "$nest next[y][x] = (next[y - 1][x] + current[y][x]) / 2;",
    ]),
    ("rows", &[
        "for (int x = 1; x < last; x++) next[0][x] = current[1][x], next[last][x] = current[last - 1][x];",
        "for (int x = 1; x < last; x++) next[0][x] = (current[0][x - 1] + current[0][x + 1] + current[1][x]) / 3;",
    ]),
    ("columns", &[
        "for (int y = 1; y < last; y++) next[y][0] = current[y][1], next[y][last] = current[y][last - 1];",
        "for (int y = 1; y < last; y++) { next[y][0] = (current[y - 1][0] + current[y + 1][0] + current[y][1]) / 3; next[y][last] = (current[y - 1][last] + current[y][last - 1]) / 2; }",
        "for (int y = 0; y <= last; y++) next[y][0] = 1;",
    ]),
    ("update", &[
        "for (int y = 0; y <= last; y++) for (int x = 0; x <= last; x++) current[y][x] = next[y][x];",
        "$nest current[y][x] = (current[y][x] + next[y][x]) / 2;",
        "$nest current[y][x] = (next[y - 1][x] + next[y + 1][x] + next[y][x - 1] + next[y][x + 1]) / 4;",
    ]),
]);

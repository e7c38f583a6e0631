//! Types whose declared alignment is above that of the memory that holds them.

use super::Grammar;

#[rustfmt::skip]
pub const GRAMMAR: Grammar = Grammar(&[
    ("program", &["\
#include <stdio.h>
#include <string.h>
static _Alignas(64) char arena[3 << 15];
static volatile int offset = $offset;
$kernels
int main(void) {
  void (*tests[])(void) = {test0, test1, test2, test3, test4, test5, test6, test7};
  for (int index = 0; index < 8; index++) {
    memset(arena, 0, sizeof arena);
    tests[index]();
    unsigned long checksum = 0;
    for (int byte = 0; byte < sizeof arena; byte++) checksum = checksum * 31 + arena[byte];
    printf(\"%lx\\n\", checksum);
  }
}
"]),
    // With 8, the baseline build often crashes, and the program is skipped.
    ("offset", &["16", "16", "16", "48", "48", "32", "8"]),
    ("kernel", &["\
typedef @element Vector@index __attribute__((vector_size(@alignment)));
enum { LANES@index = @alignment / sizeof(@element) };
typedef struct { _Alignas(@alignment) $member; } Item@index;
__attribute__((noinline)) void consume@index(Item@index item, Item@index *out) { out->v[1] += item.v[0]; }
__attribute__((noinline)) void kernel@index(Item@index *$aliasing a, Item@index *$aliasing b, int n) {
  enum { LANES = LANES@index };
  typedef Item@index Item;
  $assumption
  for (int i = 0; i < n; i++) { $statement $statement }
}
void test@index(void) {
  Item@index *a = (void *)(arena + offset), *b = (void *)(arena + (1 << 15) + offset);
  for (int i = 0; i < 100 * LANES@index; i++) ((volatile @element *)a)[i] = i % 9, ((volatile @element *)b)[i] = i % 5;
  for (int round = 0; round < 3; round++) kernel@index(a, b, 97 + round);
}
"]),
    ("element", &["float", "double", "unsigned", "unsigned long", "unsigned short"]),
    ("alignment", &["16", "32", "32", "32", "64"]),
    ("member", &["@element v[LANES@index]", "Vector@index v"]),
    ("aliasing", &["restrict", ""]),
    ("assumption", &["", "", "a = __builtin_assume_aligned(a, @alignment);"]),
    ("statement", &[
        "for (int k = 0; k < LANES; k++) a[i].v[k] = $value;",
        "for (int k = 0; k < LANES; k++) b[i].v[k] += $value;",
        "*(Vector@index *)&a[i] = *(Vector@index *)&a[i] * 3 + *(Vector@index *)&b[i];",
        "b[i + 1] = a[i];",
        "b[i] = (Item){0};",
        "{ Item copy = a[i]; copy.v[1] += 2; b[i] = copy; }",
        "a[i].v[0] += b[i].v[1];",
        "consume@index(a[i], &b[i]);",
    ]),
    ("value", &["a[i].v[k] + b[i].v[k]", "b[i].v[k] * 3", "a[i].v[k] / 2 + 1", "k"]),
]);

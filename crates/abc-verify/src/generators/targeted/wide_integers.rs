//! Loops over 128-bit integers, which LLVM vectorizes and then splits into scalars again.

use super::Grammar;

#[rustfmt::skip]
pub const GRAMMAR: Grammar = Grammar(&[
    ("program", &["\
#include <stdio.h>
typedef unsigned __int128 Wide;
typedef unsigned long Word;
$kernels
static Wide wides[2][100];
static Word words[2][100];
int main(void) {
  void (*volatile kernels[])(int, Wide *, Wide *, Word *, Word *) = {kernel0, kernel1, kernel2, kernel3, kernel4, kernel5, kernel6, kernel7};
  Word state = 1;
  for (int call = 0; call < 32; call++) {
    for (int i = 0; i < 200; i++) {
      state = state * 6364136223846793005u + 1442695040888963407u;
      words[i / 100][i % 100] = state >> 60 ? state ^ state >> 29 : 0;
      wides[i / 100][i % 100] = state >> 61 ? (Wide)state << (state >> 58) : -(Wide)(i % 2);
    }
    kernels[call / 4]((int[]){1, 16, 37, 99}[call % 4], wides[0], wides[1], words[0], words[1]);
    Wide checksum = 0;
    for (int i = 0; i < 100; i++) checksum = checksum * 31 + wides[0][i] + words[0][i];
    printf(\"%lx %lx\\n\", (Word)(checksum >> 64), (Word)checksum);
  }
}
"]),
    ("kernel", &["\
void kernel@index(int n, Wide *@aliasing a, Wide *@aliasing b, Word *@aliasing p, Word *@aliasing q) {
  Wide sum = 0;
  for (int i = 0; i < n; i++) { $statements }
  a[99] = sum;
}
"]),
    ("aliasing", &["restrict", "restrict", ""]),
    ("statements", &["$statement", "$statement", "$statement $statement"]),
    ("statement", &[
        "a[i] = $value;", "a[i] = $condition ? $value : $value;", "a[i] = $condition ? ($condition ? -@leaf : @leaf) : 0;",
        "if ($condition) a[i] += $value;", "p[i] = $value >> $shift;", "sum += $value;", "p[i] = $condition;",
        "sum += (Wide)p[i] * q[i]; p[i] = sum; sum >>= 64;",
    ]),
    ("value", &[
        "$leaf", "($leaf + $leaf)", "($leaf - $leaf)", "($leaf * $leaf)", "(-$leaf)", "($leaf ^ $leaf >> $shift)", "($leaf << (q[i] & 127))",
        "(Wide)((__int128)$leaf >> $shift)", "($leaf / ($leaf | 1))",
    ]),
    ("leaf", &["a[i]", "b[i]", "(Wide)p[i]", "(Wide)q[i]", "(Wide)(long)q[i]", "(Wide)(q[i] & ~0ul >> 1)", "(Wide)i"]),
    ("shift", &["1", "31", "63", "64", "65", "100"]),
    ("condition", &["q[i]", "(long)q[i] < 0", "(long)q[i] < 0", "$leaf < $leaf", "(__int128)b[i] < 0", "p[i] & 1"]),
]);

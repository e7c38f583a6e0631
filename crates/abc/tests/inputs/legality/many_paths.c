// The loop has more paths than `scan` enumerates, so a vector test that fails does not imply an
// exit.
#include <stdio.h>
#include <string.h>

typedef unsigned char Byte;

__attribute__((noinline)) long count_accepted(const Byte *text, const Byte *q, const Byte *r,
                                              const Byte *s, const Byte *t, const Byte *u,
                                              const Byte *v, const Byte *w, const Byte *x, Byte k,
                                              Byte m, Byte n) {
  long i = 0;
  for (;; i++) {
    Byte c = text[i];
    if (!((Byte)(c * k + 1) > 99 || (Byte)((c ^ m) * k + 60) > 99))
      break;
    if (!((Byte)(c * m + 3) > 99 || (Byte)((c ^ n) * m + 50) > 99))
      break;
    if (!((Byte)(c * n + 5) > 99 || (Byte)((c ^ k) * n + 40) > 99))
      break;
    if (!q[i] || !r[i] || !s[i] || !t[i] || !u[i] || !v[i] || !w[i] || !x[i])
      break;
  }
  return i;
}

_Alignas(4096) Byte text[4096], ones[4096];

int main(void) {
  volatile Byte k = 37, m = 91, n = 53;
  const Byte *volatile y = memset(ones, 1, 200);
  for (int c = 0; c < 256; c++)
    printf("%ld\n", count_accepted(memset(text, c, 300), y, y, y, y, y, y, y, y, k, m, n));
}

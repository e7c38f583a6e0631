// Prints the stack bytes that one level of each recursion uses.
#include <stdio.h>

static char *deepest_frame;
static float a[400], b[400], c[400];
void (*volatile next_level)(int, int, float *, float *, float *);

__attribute__((noinline)) void record_frame(void) { deepest_frame = __builtin_frame_address(0); }

#define MULTIPLY                                                                                   \
  for (int i = 0; i < n; i++)                                                                      \
    for (int j = 0; j < n; j++)                                                                    \
      for (int k = 0; k < n; k++)                                                                  \
        c[i * n + j] += a[i * n + k] * b[k * n + j];

void recurse_directly(int depth, int n, float *a, float *b, float *c) {
  if (depth == 0)
    return record_frame();
  recurse_directly(depth - 1, n, a, b, c);
  MULTIPLY
}

void recurse_indirectly(int depth, int n, float *a, float *b, float *c) {
  if (depth == 0)
    return record_frame();
  next_level(depth - 1, n, a, b, c);
  MULTIPLY
}

int main(void) {
  for (int index = 0; index < 2; index++) {
    next_level = index ? recurse_indirectly : recurse_directly;
    next_level(10, 20, a, b, c);
    char *shallow_frame = deepest_frame;
    next_level(30, 20, a, b, c);
    printf("%ld ", (shallow_frame - deepest_frame) / 20);
  }
}

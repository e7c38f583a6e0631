// Prints, for each function of conditional_floats.c, a sum and the exceptions that it raised.
#include <fenv.h>
#include <math.h>
#include <stdio.h>

typedef void Kernel(int, float *, float *, int *);
Kernel square_valid, invert_valid, convert_valid, mark_large, divide_few, divide_pair, scale_one;

int main(void) {
  Kernel *kernels[] = {square_valid, invert_valid, convert_valid, mark_large,
                       divide_few,   divide_pair,  scale_one};
  const float fills[] = {0, 3e38f, NAN};
  for (int index = 0; index < 7 * 3; index++) {
    float x[101], y[101];
    int is_valid[101];
    for (int i = 0; i < 101; i++) {
      is_valid[i] = i % 5 != 3;
      x[i] = is_valid[i] ? 1 + i % 3 : fills[index % 3];
      y[i] = 2;
    }
    feclearexcept(FE_ALL_EXCEPT);
    kernels[index / 3](101, x, y, is_valid);
    int raised = fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT);
    double sum = 0;
    for (int i = 0; i < 101; i++)
      sum += y[i] + is_valid[i];
    printf("%d %a raised=%d\n", index, sum, raised);
  }
}

// Float code whose last bits change if an operation is reordered, fused or folded differently.
#include <math.h>
#include <stdio.h>

#define NOINLINE __attribute__((noinline))
#define TWICE(code) code code
#define EIGHT_TIMES(code) TWICE(TWICE(TWICE(code)))
#define REPEAT_8(value) value, value, value, value, value, value, value, value

static volatile int noise;
static float xs[1003], ys[1003];
static double out[64];

NOINLINE float sum(const float *values, int count) {
  float total = 0;
  for (int i = 0; i < count; i++)
    total += values[i];
  return total;
}

NOINLINE float dot(const float *a, const float *b, int count) {
  float total = 0;
  for (int i = 0; i < count; i++)
    total += a[i] * b[i];
  return total;
}

NOINLINE double product(const float *values, int count) {
  double total = 1;
  for (int i = 0; i < count; i++)
    total *= 1.0 + values[i];
  return total;
}

NOINLINE void axpy(float *restrict y, const float *restrict x, float a, int count) {
  for (int i = 0; i < count; i++)
    y[i] += a * x[i];
}

NOINLINE float minimum(const float *values, int count) {
  float low = values[0];
  for (int i = 1; i < count; i++)
    low = fminf(low, values[i]);
  return low;
}

// Too costly for the baseline inliner. At (0.1, 10, -1) it is 0 when run and 2^-54 when folded.
double multiply_add(double a, double b, double c) {
  EIGHT_TIMES(TWICE(TWICE(noise++;)))
  return a * b + c;
}

// sinf at this point rounds differently from the compiler's sin, taken in double.
float sine(float x) {
  EIGHT_TIMES(TWICE(TWICE(noise++;)))
  return sinf(x);
}

NOINLINE double constant_arguments(int count) {
  double total = 0;
  for (int i = 0; i < count; i++)
    total += multiply_add(0.1, 10, -1);
  return total;
}

NOINLINE float constant_angle(int count) {
  float last = 0;
  for (int i = 0; i < count; i++)
    last = sine(0x1.000032p-1f);
  return last;
}

static const double tenths[64] = {0.3, REPEAT_8(0.1), REPEAT_8(0.7), REPEAT_8(0.1)};

// The baseline pipeline leaves this loop rolled; unrolling it makes every operand constant.
NOINLINE void long_table(void) {
  for (int i = 0; i < 64; i++) {
    TWICE(TWICE(TWICE(noise++;)))
    out[i] = tenths[i] * 10 - 1;
  }
}

// The baseline pipeline unrolls this one and folds it.
NOINLINE void short_table(void) {
  for (int i = 0; i < 4; i++)
    out[i] = tenths[i] * 10 - 1;
}

// Threading the jump would make the operand constant on one path.
NOINLINE double threaded(int flag, double x) {
  if (flag) {
    noise++;
    x = 0.1;
  }
  TWICE(TWICE(noise++;))
  x = x * 10 - 1;
  if (flag)
    noise = 2;
  return x;
}

int main(void) {
  for (int i = 0; i < 1003; i++) {
    xs[i] = 1.0f / (i + 1 + noise);
    ys[i] = (i % 7 - 3) / 3.0f;
  }
  int count = 1003 + noise, one = 1 + noise;
  axpy(ys, xs, 0.3f, count);
  printf("%a %a %a %a\n", sum(xs, count), dot(xs, ys, count), product(xs, count), sum(ys, count));
  printf("%a %a %a\n", minimum(ys, count), constant_arguments(one), constant_angle(one));
  printf("%a\n", threaded(one, 2));
  long_table();
  printf("%a %a\n", out[1], out[10]);
  short_table();
  printf("%a %a\n", out[0], out[1]);
  return 0;
}

// Each function skips the elements for which its arithmetic would raise an exception.
#define LOOP for (int i = 0; i < n; i++)
#define KERNEL(name) void name(int n, float *restrict x, float *restrict y, int *restrict is_valid)

KERNEL(square_valid) { LOOP if (is_valid[i]) y[i] = x[i] * x[i] + y[i]; }

KERNEL(invert_valid) { LOOP y[i] = is_valid[i] ? 1 / x[i] : 0; }

KERNEL(convert_valid) { LOOP if (is_valid[i]) is_valid[i] = x[i] * 100; }

KERNEL(mark_large) { LOOP if (x[i] > 2) is_valid[i] = i; }

KERNEL(divide_few) {
  for (int i = 0; i < (n & 7); i++)
    y[i] = y[i] / (y[i] + 1) / y[i + 8];
}

KERNEL(divide_pair) {
  y[0] = y[0] / y[4] / y[8];
  y[1] = y[1] / y[5] / y[9];
}

KERNEL(scale_one) {
  float result = 1;
  if (is_valid[3])
    result = (x[3] * x[3] + 2) * x[3] / (x[3] - 7);
  y[0] = result;
}

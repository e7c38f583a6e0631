// A BLAS-style plane rotation whose pointers advance by run-time strides, usually 1.
#include "../common.h"

KERNEL void rotate_vectors(int count, float *x, int x_stride, float *y, int y_stride, float c,
                           float s) {
#ifdef BY_HAND
  if (x_stride == 1 && y_stride == 1) {
    for (int i = 0; i < count; i++) {
      float rotated = c * x[i] + s * y[i];
      y[i] = c * y[i] - s * x[i];
      x[i] = rotated;
    }
    return;
  }
#endif
  for (; count > 0; count--, x += x_stride, y += y_stride) {
    float rotated = c * *x + s * *y;
    *y = c * *y - s * *x;
    *x = rotated;
  }
}

int main(void) {
  static float x[1000], y[1000];
  FILL(x, get_random_real());
  FILL(y, get_random_real());
  REPEAT(54000) rotate_vectors(1000, x, 1, y, 1, 0.6f, 0.8f);
  add_checksum_bytes(x, sizeof x);
  add_checksum_bytes(y, sizeof y);
  print_checksum();
}

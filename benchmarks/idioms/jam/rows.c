// A dense neural network layer: rows behind pointers, and a condition after the sum.
#include "../common.h"

KERNEL void apply_layer(float **weights, const float *input, float *output, int rows, int columns) {
  int i = 0;
#ifdef BY_HAND
  for (; i + 8 <= rows; i += 8) {
    int is_safe = are_disjoint(output + i, 32, input, 4ul * columns);
    for (int k = 0; k < 8; k++)
      is_safe &= are_disjoint(output + i, 32, weights[i + k], 4ul * columns);
    if (!is_safe)
      break;
    float sums[8] = {0};
    for (int j = 0; j < columns; j++)
      for (int k = 0; k < 8; k++)
        sums[k] += weights[i + k][j] * input[j];
    for (int k = 0; k < 8; k++)
      output[i + k] = sums[k] < 0 ? sums[k] * 0.01f : sums[k];
  }
#endif
  for (; i < rows; i++) {
    float sum = 0;
    for (int j = 0; j < columns; j++)
      sum += weights[i][j] * input[j];
    if (sum < 0)
      sum *= 0.01f;
    output[i] = sum;
  }
}

int main(void) {
  static float storage[101 * 500], *weights[101], input[500], output[101];
  FILL(storage, get_random_real());
  FILL(weights, storage + 500 * i);
  FILL(input, get_random_real());
  REPEAT(1600) apply_layer(weights, input, output, 101, 500);
  add_checksum_bytes(output, sizeof output);
  print_checksum();
}

#include "common/data.h"

void layer(int batch, int width, const float *weights, const float *in, float *out) {
  for (int sample = 0; sample < batch; sample++)
    for (int unit = 0; unit < width; unit++) {
      float sum = 0;
      for (int i = 0; i < width; i++)
        sum += weights[unit * width + i] * in[sample * width + i];
      out[sample * width + unit] = sum > 0 ? sum * 0.004f : 0;
    }
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  float *weights = create_floats(n * n), *in = create_floats(64 * n), *out = create_floats(64 * n);
  for (int round = 0; round < 8; round++) {
    layer(64, n, weights, in, out);
    layer(64, n, weights, out, in);
  }
  print_checksum(in, 256L * n);
}

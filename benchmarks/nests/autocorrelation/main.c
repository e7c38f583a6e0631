#include "common/data.h"

void correlate(int length, int lags, const float *signal, float *result) {
  for (int lag = 0; lag < lags; lag++) {
    float sum = 0;
    for (int i = 0; i < length - lags; i++)
      sum += signal[i] * signal[i + lag];
    result[lag] = sum;
  }
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  float *result = create_floats(n / 40);
  correlate(n, n / 40, create_floats(n), result);
  print_checksum(result, n / 10);
}

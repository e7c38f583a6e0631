#include "common/data.h"

enum { DIMENSIONS = 256 };

static void distances(int n, float points[][DIMENSIONS], float result[][n]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      result[i][j] = 0;
      for (int d = 0; d < DIMENSIONS; d++)
        result[i][j] += (points[i][d] - points[j][d]) * (points[i][d] - points[j][d]);
    }
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  void *result = create_floats(n * n);
  distances(n, create_floats(n * DIMENSIONS), result);
  print_checksum(result, 4L * n * n);
}

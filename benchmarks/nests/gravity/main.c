#include "common/data.h"

#include <math.h>

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  double *x = create_doubles(n), *y = create_doubles(n), *force = create_doubles(n);
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double dx = x[j] - x[i], dy = y[j] - y[i], square = dx * dx + dy * dy + 0.01;
      force[i] += dx / (square * sqrt(square));
    }
  print_checksum(force, 8L * n);
}

#include "common/data.h"

void multiply(int n, const double *x, const double *y, double *product) {
  for (int row = 0; row < n; row++)
    for (int column = 0; column < n; column++) {
      double sum = 0;
      for (int k = 0; k < n; k++)
        sum += x[row * n + k] * y[k * n + column];
      product[row * n + column] = sum / n;
    }
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  double *x = create_doubles(n * n), *y = create_doubles(n * n);
  multiply(n, x, x, y);
  multiply(n, y, y, x);
  print_checksum(x, 8L * n * n);
}

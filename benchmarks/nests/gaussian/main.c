#include "common/data.h"

void eliminate(int n, double a[][n]) {
  for (int pivot = 0; pivot < n; pivot++)
    for (int row = pivot + 1; row < n; row++) {
      double factor = a[row][pivot] / a[pivot][pivot];
      for (int column = pivot; column < n; column++)
        a[row][column] -= factor * a[pivot][column];
    }
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  double (*a)[n] = create_doubles(n * n);
  for (int i = 0; i < n; i++)
    a[i][i] += n;
  eliminate(n, a);
  print_checksum(a, 8L * n * n);
}

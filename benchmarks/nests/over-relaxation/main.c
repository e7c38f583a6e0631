#include "common/data.h"

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  double (*u)[n] = create_doubles(n * n);
  for (int sweep = 0; sweep < 250; sweep++)
    for (int y = 1; y < n - 1; y++)
      for (int x = 1; x < n - 1; x++)
        u[y][x] += 0.4 * (u[y - 1][x] + u[y + 1][x] + u[y][x - 1] + u[y][x + 1] - 4 * u[y][x]);
  print_checksum(u, 8L * n * n);
}

#include "common/data.h"

void advance(int n, double before[][n], double now[][n]) {
  for (int y = 1; y < n - 1; y++)
    for (int x = 1; x < n - 1; x++)
      before[y][x] =
          2 * now[y][x] - before[y][x] +
          0.2 * (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1] - 4 * now[y][x]);
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  void *a = create_doubles(n * n), *b = create_doubles(n * n);
  for (int round = 0; round < 600; round++) {
    advance(n, a, b);
    advance(n, b, a);
  }
  print_checksum(a, 8L * n * n);
}

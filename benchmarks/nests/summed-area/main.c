#include "common/data.h"

void integrate(int n, unsigned in[][n], unsigned out[][n]) {
  for (int y = 0; y < n; y++)
    for (int x = 1; x < n; x++)
      out[y][x] = out[y][x - 1] + in[y][x];
  for (int x = 0; x < n; x++)
    for (int y = 1; y < n; y++)
      out[y][x] += out[y - 1][x];
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  void *in = create_integers(n * n, 256), *out = create_integers(n * n, 1);
  for (int round = 0; round < 30; round++)
    integrate(n, in, out);
  print_checksum(out, 4L * n * n);
}

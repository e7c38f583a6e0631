#include "common/data.h"

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  int *weight = create_integers(n, 200), *value = create_integers(n, 1000),
      *best = create_integers(n + 1, 1);
  for (int item = 0; item < n; item++)
    for (int capacity = n; capacity > weight[item]; capacity--) {
      int candidate = best[capacity - weight[item] - 1] + value[item];
      best[capacity] = candidate > best[capacity] ? candidate : best[capacity];
    }
  print_checksum(best, 4L * n);
}

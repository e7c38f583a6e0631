#include "common/data.h"

void step(int n, double links[][n], const double *rank, double *next) {
  for (int to = 0; to < n; to++) {
    next[to] = 0.15;
    for (int from = 0; from < n; from++)
      next[to] += links[from][to] * rank[from];
  }
  for (int page = 0; page < n; page++)
    next[page] /= n / 2;
}

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  double *links = create_doubles(n * n), *rank = create_doubles(n), *next = create_doubles(n);
  for (int round = 0; round < 120; round++) {
    step(n, (void *)links, rank, next);
    step(n, (void *)links, next, rank);
  }
  print_checksum(rank, 8L * n);
}

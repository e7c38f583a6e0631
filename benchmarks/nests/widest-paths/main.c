#include "common/data.h"

int main(int argc, char **argv) {
  int n = atoi(argv[1]);
  int (*width)[n] = create_integers(n * n, 100000);
  for (int via = 0; via < n; via++)
    for (int from = 0; from < n; from++)
      for (int to = 0; to < n; to++) {
        int narrowest = width[from][via] < width[via][to] ? width[from][via] : width[via][to];
        if (narrowest > width[from][to])
          width[from][to] = narrowest;
      }
  print_checksum(width, 4L * n * n);
}

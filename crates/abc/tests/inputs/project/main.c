#include <stdio.h>
#include <stdlib.h>

unsigned long churn(unsigned long state, int count);

int main(int argc, char **argv) {
  unsigned long state = 1;
  for (int round = argc > 1 ? atoi(argv[1]) : 4000; round > 0; round--)
    state = churn(state, 1000);
  printf("%lu\n", state);
  return 0;
}

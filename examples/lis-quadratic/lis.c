// The longest increasing subsequence, by dynamic programming over every pair.
#include <stdio.h>
#include <stdlib.h>

int longest_increasing(const int *values, int *ending_at, int count) {
  int longest = 0;
  for (int i = 0; i < count; i++) {
    int best = 0;
    for (int j = 0; j < i; j++)
      if (values[j] < values[i] && ending_at[j] > best)
        best = ending_at[j];
    ending_at[i] = best + 1;
    if (ending_at[i] > longest)
      longest = ending_at[i];
  }
  return longest;
}

int main(int argc, char **argv) {
  int count = argc > 1 ? atoi(argv[1]) : 1000;
  int *values = calloc(count, sizeof *values), *ending_at = calloc(count, sizeof *ending_at);
  if (!values || !ending_at)
    return 1;
  for (int i = 0; i < count; i++)
    values[i] = rand();
  printf("%d\n", longest_increasing(values, ending_at, count));
  return 0;
}

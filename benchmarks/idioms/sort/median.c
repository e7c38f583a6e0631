// The median of integers, by qsort.
#include "merge_sort.h"

static int compare_ints(const void *a, const void *b) {
  int x = *(const int *)a, y = *(const int *)b;
  return (x > y) - (x < y);
}

#ifdef BY_HAND
DEFINE_SORT(int, compare_ints)
#endif

KERNEL int get_median(int *values, int count) {
#ifdef BY_HAND
  sort_by_hand(values, count);
#else
  qsort(values, count, sizeof(int), compare_ints);
#endif
  return values[count / 2];
}

int main(void) {
  static int values[5001];
  REPEAT(180) {
    FILL(values, get_random());
    add_checksum(get_median(values, LENGTH(values)));
  }
  print_checksum();
}

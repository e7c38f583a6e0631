// The union of two sorted sets: a three-way merge, with indices.
#include "../common.h"

KERNEL int merge_sets(const int *a, int a_count, const int *b, int b_count, int *out) {
  int i = 0, j = 0, k = 0;
  while (i < a_count && j < b_count) {
#ifdef BY_HAND
    int x = a[i], y = b[j];
    out[k++] = x < y ? x : y;
    i += x <= y, j += y <= x;
#else
    if (a[i] < b[j]) {
      out[k++] = a[i++];
    } else if (a[i] > b[j]) {
      out[k++] = b[j++];
    } else {
      out[k++] = a[i];
      i++, j++;
    }
#endif
  }
  while (i < a_count)
    out[k++] = a[i++];
  while (j < b_count)
    out[k++] = b[j++];
  return k;
}

int main(void) {
  static int a[1 << 16], b[1 << 16], out[1 << 17];
  FILL(a, i ? a[i - 1] + 1 + get_random_below(1 << get_random_below(6)) : 0);
  FILL(b, i ? b[i - 1] + 1 + get_random_below(1 << get_random_below(6)) : 0);
  REPEAT(140) add_checksum(merge_sets(a, LENGTH(a), b, LENGTH(b), out));
  add_checksum_bytes(out, sizeof out);
  print_checksum();
}

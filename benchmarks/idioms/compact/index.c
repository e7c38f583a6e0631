// A database selection: the indices of the values in a range.
#include "../common.h"

KERNEL int select_rows(const int *values, int count, int low, int high, int *rows) {
  int row_count = 0, i = 0;
#ifdef BY_HAND
  // The buffer takes the stores for rejected values, so `rows` gets no extra store.
  while (i < count && are_disjoint(values, 4ul * count, rows, 4ul * count)) {
    int buffer[256], end = count - i < 256 ? count : i + 256;
    size_t size = 0;
    for (; i < end; i++) {
      buffer[size] = i;
      size += (values[i] >= low) & (values[i] < high);
    }
    memcpy(rows + row_count, buffer, 4 * size);
    row_count += size;
  }
#endif
  for (; i < count; i++)
    if (values[i] >= low && values[i] < high)
      rows[row_count++] = i;
  return row_count;
}

int main(void) {
  static int values[1 << 17], rows[1 << 17];
  FILL(values, get_random_below(1000));
  REPEAT(120)
  add_checksum(
      rows[select_rows(values, LENGTH(values), 200, 600 + get_random_below(200), rows) - 1]);
  add_checksum_bytes(rows, sizeof rows);
  print_checksum();
}

// Maps code points through a sorted table, by bsearch.
#include "../common.h"

struct mapping {
  int code, value;
};

static int compare_code(const void *key, const void *element) {
  return *(const int *)key - ((const struct mapping *)element)->code;
}

KERNEL int map_code(const struct mapping *table, size_t count, int code) {
#ifdef BY_HAND
  // glibc's sequence of probes, so that the same one of several equal elements is found.
  while (count) {
    const struct mapping *middle = table + count / 2;
    int order = compare_code(&code, middle);
    if (!order)
      return middle->value;
    size_t is_above = order > 0;
    table = __builtin_unpredictable(is_above) ? middle + 1 : table;
    count = (count - is_above) / 2;
  }
  return -1;
#else
  const struct mapping *found = bsearch(&code, table, count, sizeof *table, compare_code);
  return found ? found->value : -1;
#endif
}

int main(void) {
  static struct mapping table[3000];
  FILL(table, ((struct mapping){3 * i + get_random_below(4), i}));
  REPEAT(1100000) add_checksum(map_code(table, LENGTH(table), get_random_below(9000)));
  print_checksum();
}

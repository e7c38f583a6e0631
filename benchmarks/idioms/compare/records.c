// The smallest of fixed-size keys, by the sign of memcmp.
#include "../common.h"

KERNEL const uint8_t *find_smallest_key(const uint8_t *key, const uint8_t *end, size_t key_size) {
  const uint8_t *smallest = key;
  while ((key += key_size) < end) {
#ifdef BY_HAND
    int order = key_size && *key != *smallest ? *key - *smallest : memcmp(key, smallest, key_size);
#else
    int order = memcmp(key, smallest, key_size);
#endif
    if (order < 0)
      smallest = key;
  }
  return smallest;
}

int main(void) {
  static uint8_t keys[40000];
  FILL(keys, get_random());
  REPEAT(19000) {
    const uint8_t *first = keys + get_random_below(20000);
    add_checksum(find_smallest_key(first, first + 20 * 800, 20) - keys);
  }
  print_checksum();
}

// Probes a 32 MB hash table with linear probing.
#include "../common.h"

KERNEL size_t count_matches(const uint64_t *slots, size_t mask, const uint32_t *keys,
                            size_t count) {
  size_t match_count = 0;
  for (size_t i = 0; i < count; i++) {
#ifdef BY_HAND
    if (i + 16 < count)
      __builtin_prefetch(&slots[keys[i + 16] * 2654435761u & mask]);
#endif
    size_t slot = keys[i] * 2654435761u & mask;
    while (slots[slot] && slots[slot] != keys[i])
      slot = (slot + 1) & mask;
    match_count += slots[slot] != 0;
  }
  return match_count;
}

int main(void) {
  static uint64_t slots[1 << 22];
  static uint32_t keys[1 << 18];
  size_t mask = LENGTH(slots) - 1;
  FILL(keys, get_random());
  FILL(slots, get_random() >> 31);
  for (size_t i = 0; i < LENGTH(keys); i += 16)
    slots[keys[i] * 2654435761u & mask] = keys[i];
  REPEAT(8) add_checksum(count_matches(slots, mask, keys, LENGTH(keys)));
  print_checksum();
}

// Maps hashes to buckets: an unsigned 32-bit remainder by a struct's field.
#include "../common.h"

struct table {
  size_t entry_count;
  uint32_t bucket_count;
  uint16_t *sizes;
};

KERNEL void count_buckets(struct table *table, const uint32_t *hashes, int count) {
#ifdef BY_HAND
  uint64_t reciprocal = count > 0 ? UINT64_MAX / table->bucket_count + 1 : 0;
  for (int i = 0; i < count; i++)
    table->sizes[(__uint128_t)(reciprocal * hashes[i]) * table->bucket_count >> 64]++;
#else
  for (int i = 0; i < count; i++)
    table->sizes[hashes[i] % table->bucket_count]++;
#endif
  table->entry_count += count;
}

int main(void) {
  static uint32_t hashes[4000];
  static uint16_t sizes[1021];
  struct table table = {0, LENGTH(sizes), sizes};
  FILL(hashes, get_random());
  REPEAT(9600) count_buckets(&table, hashes, LENGTH(hashes));
  add_checksum_bytes(sizes, sizeof sizes);
  print_checksum();
}

// Decodes short runs, by memset.
#include "../common.h"

KERNEL int decode_runs(uint8_t *out, int capacity, const uint8_t *runs, int run_count) {
  int size = 0;
  for (int i = 0; i < run_count; i++) {
    int length = runs[2 * i];
    if (length > capacity - size)
      return -1;
#ifdef BY_HAND
    uint8_t *start = out + size;
    uint64_t pattern = runs[2 * i + 1] * 0x0101010101010101u;
    if (length > 16)
      memset(start, runs[2 * i + 1], length);
    else if (length >= 8)
      memcpy(start, &pattern, 8), memcpy(start + length - 8, &pattern, 8);
    else if (length >= 4)
      memcpy(start, &pattern, 4), memcpy(start + length - 4, &pattern, 4);
    else if (length)
      start[0] = start[length / 2] = start[length - 1] = pattern;
#else
    memset(out + size, runs[2 * i + 1], length);
#endif
    size += length;
  }
  return size;
}

int main(void) {
  static uint8_t runs[4000], out[2000 * 12];
  FILL(runs, 1 + get_random_below(12));
  REPEAT(8500) add_checksum(decode_runs(out, sizeof out, runs, 2000));
  add_checksum_bytes(out, sizeof out);
  print_checksum();
}

// The match length of an LZ77 compressor: the first mismatch of two buffers, with gotos.
#include "../common.h"

KERNEL int get_match_length(const uint8_t *a, const uint8_t *b, int limit) {
  int length = 0;
#ifdef BY_HAND
  while (length + 16 <= limit && ((uintptr_t)(a + length) & 4095) <= 4080 &&
         ((uintptr_t)(b + length) & 4095) <= 4080) {
    unsigned mask =
        _mm_movemask_epi8(_mm_cmpeq_epi8(LOAD_VECTOR(a + length), LOAD_VECTOR(b + length))) ^
        0xffff;
    if (mask) {
      length += __builtin_ctz(mask);
      goto done;
    }
    length += 16;
  }
#endif
next:
  if (length >= limit)
    goto done;
  if (a[length] != b[length])
    goto done;
  length++;
  goto next;
done:
  return length < 3 ? 0 : length;
}

int main(void) {
  static uint8_t a[1 << 18], b[1 << 18];
  FILL(a, get_random());
  FILL(b, a[i] + !get_random_below(40));
  REPEAT(380)
  for (size_t i = 0; i + 258 < sizeof a; i++)
    add_checksum(i += get_match_length(a + i, b + i, 258));
  print_checksum();
}

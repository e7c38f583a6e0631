#pragma once
#include "../common.h"

#ifdef BY_HAND
// Counts the bytes that `match` flags in `block_count` vectors, with 8-bit counters.
INLINE size_t count_blocks(const void *start, size_t block_count, __m128i (*match)(__m128i, int),
                           int key) {
  const __m128i *block = (const __m128i *)start;
  __m128i total = {0};
  while (block_count) {
    size_t batch_size = block_count < 255 ? block_count : 255;
    __m128i counters = {0};
    for (size_t i = 0; i < batch_size; i++)
      counters = _mm_sub_epi8(counters, match(LOAD_VECTOR(block + i), key));
    total += _mm_sad_epu8(counters, _mm_setzero_si128());
    block += batch_size, block_count -= batch_size;
  }
  return total[0] + total[1];
}
#endif

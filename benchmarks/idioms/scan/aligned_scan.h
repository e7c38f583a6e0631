#pragma once
#include "../common.h"

#ifdef BY_HAND
// Returns the offset of the first byte that `match` flags, or `size` if there is none. Aligned
// loads stay inside the pages that a scalar loop reads.
INLINE size_t scan_aligned(const void *start, size_t size, __m128i (*match)(__m128i, int),
                           int key) {
  if (!size)
    return 0;
  size_t skipped = (uintptr_t)start & 15, offset = 0;
  const __m128i *block = (const __m128i *)((uintptr_t)start - skipped);
  unsigned mask = (unsigned)_mm_movemask_epi8(match(*block, key)) >> skipped;
  if (!mask)
    for (offset = 16 - skipped; offset < size && !(mask = _mm_movemask_epi8(match(*++block, key)));)
      offset += 16;
  offset += __builtin_ctz(mask | 1 << 16);
  return offset < size ? offset : size;
}
#endif

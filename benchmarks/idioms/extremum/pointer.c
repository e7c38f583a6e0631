// The peak of 16-bit samples, tracked by a pointer alone.
#include "../common.h"

KERNEL const short *find_peak(const short *p, const short *end) {
  if (p == end)
    return NULL;
#ifdef BY_HAND
  short maximum = *p;
  for (const short *q = p; q < end; q++)
    maximum = *q > maximum ? *q : maximum;
  while (end - p >= 8 &&
         !_mm_movemask_epi8(_mm_cmpeq_epi16(LOAD_VECTOR(p), _mm_set1_epi16(maximum))))
    p += 8;
  while (*p != maximum)
    p++;
  return p;
#else
  const short *peak = p;
  while (++p < end)
    if (*p > *peak)
      peak = p;
  return peak;
#endif
}

int main(void) {
  static short samples[1 << 14];
  FILL(samples, get_random());
  REPEAT(72000) {
    const short *start = samples + get_random_below(15000);
    add_checksum(find_peak(start, start + 1000) - samples);
  }
  print_checksum();
}

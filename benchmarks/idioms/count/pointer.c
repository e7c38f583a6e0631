// Counts UTF-8 code points into a struct's field, with a pointer loop and `continue`.
#include "byte_count.h"

struct statistics {
  int byte_count, code_point_count;
};

#ifdef BY_HAND
INLINE __m128i match_leading_byte(__m128i bytes, int unused) {
  return _mm_cmpgt_epi8(bytes, _mm_set1_epi8(-65));
}
#endif

KERNEL void count_code_points(struct statistics *statistics, const uint8_t *p, const uint8_t *end) {
  statistics->byte_count += end - p;
#ifdef BY_HAND
  if (are_disjoint(statistics, sizeof *statistics, p, end - p)) {
    size_t count = count_blocks(p, (end - p) / 16, match_leading_byte, 0);
    if (count)
      statistics->code_point_count += count;
    p += (end - p) & -16;
  }
#endif
  while (p != end) {
    if ((*p++ & 0xc0) == 0x80)
      continue;
    statistics->code_point_count++;
  }
}

int main(void) {
  static uint8_t text[1 << 17];
  FILL(text, get_random_below(20) ? 'a' : 0x80 + get_random_below(96));
  REPEAT(580) {
    struct statistics statistics = {0};
    count_code_points(&statistics, text + get_random_below(100), text + sizeof text);
    add_checksum(statistics.code_point_count);
  }
  print_checksum();
}

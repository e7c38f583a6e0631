// The line number of an offset in a text.
#include "byte_count.h"

#ifdef BY_HAND
INLINE __m128i match_byte(__m128i bytes, int key) {
  return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(key));
}
#endif

KERNEL size_t get_line_number(const char *text, size_t offset) {
  size_t line = 1, i = 0;
#ifdef BY_HAND
  line += count_blocks(text, offset / 16, match_byte, '\n');
  i = offset & -16;
#endif
  for (; i < offset; i++)
    if (text[i] == '\n')
      line++;
  return line;
}

int main(void) {
  static char text[1 << 14];
  fill_text(text, sizeof text, 40, "\n");
  REPEAT(22000) add_checksum(get_line_number(text, get_random_below(sizeof text)));
  print_checksum();
}

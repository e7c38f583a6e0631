// Splits CSV text: an index loop that breaks at one of three bytes.
#include "aligned_scan.h"

#ifdef BY_HAND
INLINE __m128i match_delimiter(__m128i bytes, int delimiter) {
  __v16qi v = (__v16qi)bytes;
  return (__m128i)((v == (char)delimiter) | (v == '\n') | (v == '"'));
}
#endif

KERNEL size_t hash_field_lengths(const char *text, size_t size, char delimiter) {
  size_t hash = 0;
  for (size_t start = 0, i; start < size; start = i + 1) {
#ifdef BY_HAND
    i = start + scan_aligned(text + start, size - start, match_delimiter, delimiter);
#else
    for (i = start; i < size; i++)
      if (text[i] == delimiter || text[i] == '\n' || text[i] == '"')
        break;
#endif
    hash = hash * 31 + (i - start);
  }
  return hash;
}

int main(void) {
  static char text[1 << 18];
  fill_text(text, sizeof text, 30, ",,,\n\"");
  REPEAT(280) add_checksum(hash_field_lengths(text, sizeof text - 1, ','));
  print_checksum();
}

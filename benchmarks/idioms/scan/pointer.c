// A lexer's span over identifier characters in a null-terminated string.
#include "aligned_scan.h"

#ifdef BY_HAND
INLINE __m128i match_non_identifier(__m128i bytes, int unused) {
  __v16qu v = (__v16qu)bytes;
  return (__m128i) ~(((v | 32) - 'a' < 26) | (v - '0' < 10) | (v == '_'));
}
#endif

KERNEL const char *skip_identifier(const char *p) {
#ifdef BY_HAND
  p += scan_aligned(p, SIZE_MAX, match_non_identifier, 0);
#else
  while ((*p >= 'a' && *p <= 'z') || (*p >= 'A' && *p <= 'Z') || (*p >= '0' && *p <= '9') ||
         *p == '_')
    p++;
#endif
  return p;
}

int main(void) {
  static char text[1 << 18];
  fill_text(text, sizeof text, 12, " (;._7");
  REPEAT(190) for (const char *p = text; *(p = skip_identifier(p)); p++) add_checksum(p - text);
  print_checksum();
}

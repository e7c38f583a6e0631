// Removes blanks from a null-terminated string in place.
#include "../common.h"

KERNEL char *remove_blanks(char *text) {
  char *out = text, c;
#ifdef BY_HAND
  // The terminator is stored at `out` last, so every byte stored here is also stored by the
  // original.
  while ((c = *text++)) {
    *out = c;
    out += (c != ' ') & (c != '\t');
  }
#else
  while ((c = *text++))
    if (c != ' ' && c != '\t')
      *out++ = c;
#endif
  *out = 0;
  return out;
}

int main(void) {
  static char text[1 << 18], copy[1 << 18];
  fill_text(text, sizeof text, 4, "  \t");
  REPEAT(92) add_checksum(remove_blanks(memcpy(copy, text, sizeof text)) - copy);
  add_checksum_bytes(copy, sizeof copy);
  print_checksum();
}

// Expands dictionary codes to words of 3 to 12 bytes, by memcpy.
#include "short_copy.h"

struct word {
  char text[15];
  uint8_t length;
};

KERNEL char *expand_codes(char *out, const uint8_t *code, const uint8_t *end,
                          const struct word *words) {
  while (code < end) {
    const struct word *word = &words[*code++];
#ifdef BY_HAND
    move_short(out, word->text, word->length);
#else
    memcpy(out, word->text, word->length);
#endif
    out += word->length;
  }
  return out;
}

int main(void) {
  static struct word words[256];
  static uint8_t codes[2000];
  static char text[2000 * 12];
  for (int i = 0; i < 256; i++)
    fill_text(words[i].text, words[i].length = 3 + i % 10, 9, "-");
  FILL(codes, get_random());
  REPEAT(6900) add_checksum(expand_codes(text, codes, codes + 2000, words) - text);
  add_checksum_bytes(text, sizeof text);
  print_checksum();
}

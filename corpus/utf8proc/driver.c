// Normalizes, segments and classifies text in a mix of scripts.
#include "common/inputs.h"
#include "utf8proc.h"
#include <stdlib.h>

enum { LENGTH = 20000 };
static utf8proc_uint8_t text[4 * LENGTH + 1];
static utf8proc_ssize_t size;

static void make_text(void) {
  // The first code point and the count: Latin, accents, Greek, Cyrillic, kana, Hangul and emoji.
  static const int blocks[][2] = {{'a', 26},    {'A', 26},       {0xc0, 190},
                                  {0x300, 48},  {0x3b1, 25},     {0x410, 64},
                                  {0x3041, 86}, {0xac00, 11172}, {0x1f600, 80}};
  for (int i = 0, block = 0; i < LENGTH; i++) {
    int space = random_below(7) == 0;
    if (space)
      block = random_below(sizeof blocks / sizeof *blocks);
    size += utf8proc_encode_char(space ? ' ' : blocks[block][0] + random_below(blocks[block][1]),
                                 text + size);
  }
}

static void keep(utf8proc_uint8_t *result) {
  checksum_bytes(result, strlen((char *)result));
  free(result);
}

static void classify(void) {
  utf8proc_int32_t previous = ' ', point, state = 0;
  for (utf8proc_ssize_t at = 0; at < size; previous = point) {
    at += utf8proc_iterate(text + at, size - at, &point);
    checksum_u64(utf8proc_grapheme_break_stateful(previous, point, &state));
    checksum_u64(utf8proc_toupper(point) + utf8proc_tolower(point) + utf8proc_totitle(point));
    checksum_u64(utf8proc_charwidth(point) + utf8proc_category(point));
    checksum_u64(utf8proc_islower(point) + 2 * utf8proc_isupper(point));
  }
}

int main(void) {
  make_text();
  for (int round = 0; round < 105; round++) {
    keep(utf8proc_NFD(text));
    keep(utf8proc_NFC(text));
    keep(utf8proc_NFKC_Casefold(text));
    for (int i = 0; i < 5; i++)
      classify();
  }
  print_checksum("text");
  return 0;
}

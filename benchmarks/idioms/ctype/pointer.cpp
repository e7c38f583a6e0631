// A lexer with pointer loops over plain chars.
#include "../common.h"
#include <ctype.h>

#ifdef BY_HAND
#define isalpha(c) ((*__ctype_b_loc())[int(c)] & _ISalpha)
#define isalnum(c) ((*__ctype_b_loc())[int(c)] & _ISalnum)
#define ispunct(c) ((*__ctype_b_loc())[int(c)] & _ISpunct)
#endif

KERNEL size_t hash_tokens(const char *p) {
  size_t hash = 0;
  while (*p) {
    const char *start = p;
    if (isalpha(*p)) {
      while (isalnum(*p) || *p == '_')
        p++;
      hash = hash * 31 + (p - start);
    } else if (ispunct(*p++)) {
      hash += *start;
    }
  }
  return hash;
}

int main() {
  static char text[1 << 17];
  fill_text(text, sizeof text, 7, "  (;_3");
  REPEAT(94) add_checksum(hash_tokens(text));
  print_checksum();
}

// Looks up keywords in an array, by strcmp.
#include "../common.h"

KERNEL int find_keyword(const char *const *keywords, int count, const char *word) {
  for (int i = 0; i < count; i++) {
#ifdef BY_HAND
    if (keywords[i][0] != word[0])
      continue;
#endif
    if (strcmp(keywords[i], word) == 0)
      return i;
  }
  return -1;
}

int main(void) {
  static char words[80][8];
  static const char *keywords[60];
  for (int i = 0; i < 80; i++)
    fill_text(words[i], 4 + i % 5, 10, "_");
  FILL(keywords, words[i]);
  REPEAT(390000) add_checksum(find_keyword(keywords, 60, words[get_random_below(80)]));
  print_checksum();
}

// Counts words and digits, with an index loop over a std::string.
#include "../common.h"
#include <cctype>
#include <string>

KERNEL size_t count_words_and_digits(const std::string &text) {
  size_t word_count = 0, digit_count = 0;
  bool was_space = true;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char c = text[i];
#ifdef BY_HAND
    bool is_space = (*__ctype_b_loc())[c] & _ISspace;
#else
    bool is_space = std::isspace(c);
#endif
    if (was_space && !is_space)
      ++word_count;
    if (std::isdigit(c))
      ++digit_count;
    was_space = is_space;
  }
  return word_count << 20 | digit_count;
}

int main() {
  std::string text(1 << 16, 0);
  fill_text(text.data(), text.size(), 6, "  \n4");
  REPEAT(260) add_checksum(count_words_and_digits(text));
  print_checksum();
}

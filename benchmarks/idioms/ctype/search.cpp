// A case-insensitive search, by std::search with a predicate.
#include "../common.h"
#include <algorithm>
#include <cctype>
#include <string_view>

KERNEL size_t find_ignoring_case(std::string_view text, std::string_view pattern) {
#ifdef BY_HAND
  auto is_equal = [table = *__ctype_tolower_loc()](uint8_t a, uint8_t b) {
    return table[a] == table[b];
  };
#else
  auto is_equal = [](uint8_t a, uint8_t b) { return std::tolower(a) == std::tolower(b); };
#endif
  return std::search(text.begin(), text.end(), pattern.begin(), pattern.end(), is_equal) -
         text.begin();
}

int main() {
  static char text[20000];
  fill_text(text, sizeof text, 6, " ABC");
  REPEAT(1900)
  add_checksum(find_ignoring_case({text, sizeof text}, {text + get_random_below(19000), 6}));
  print_checksum();
}

// The rank of a word among others, by std::string's operator<.
#include "../common.h"
#include <algorithm>
#include <string>
#include <vector>

KERNEL long get_rank(const std::vector<std::string> &words, const std::string &key) {
  return std::count_if(words.begin(), words.end(), [&](const std::string &word) {
#ifdef BY_HAND
    if (!word.empty() && !key.empty() && word[0] != key[0])
      return uint8_t(word[0]) < uint8_t(key[0]);
#endif
    return word < key;
  });
}

int main() {
  std::vector<std::string> words(500);
  for (auto &word : words) {
    char text[16];
    fill_text(text, 4 + get_random_below(12), 10, "_");
    word = text;
  }
  REPEAT(33000) add_checksum(get_rank(words, words[get_random_below(500)]));
  print_checksum();
}

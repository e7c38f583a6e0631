// Converts a string to upper case, by std::transform with a function pointer.
#include "../common.h"
#include <algorithm>
#include <cctype>
#include <string>

KERNEL void convert_to_upper(const std::string &in, std::string &out) {
  out.resize(in.size());
#ifdef BY_HAND
  const int32_t *table = *__ctype_toupper_loc();
  std::transform(in.begin(), in.end(), out.begin(), [table](char c) { return table[int(c)]; });
#else
  std::transform(in.begin(), in.end(), out.begin(), ::toupper);
#endif
}

int main() {
  std::string in(4000, 0), out;
  fill_text(in.data(), in.size(), 6, " .X");
  REPEAT(5000) convert_to_upper(in, out);
  add_checksum_bytes(out.data(), out.size());
  print_checksum();
}

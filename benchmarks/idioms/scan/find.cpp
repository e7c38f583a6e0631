// Interns integers in a small table, by std::find.
#include "aligned_scan.h"
#include <algorithm>
#include <vector>

#ifdef BY_HAND
INLINE __m128i match_key(__m128i values, int key) {
  return _mm_cmpeq_epi32(values, _mm_set1_epi32(key));
}
#endif

KERNEL size_t intern_key(std::vector<int> &keys, int key) {
#ifdef BY_HAND
  auto found = keys.begin() + scan_aligned(keys.data(), 4 * keys.size(), match_key, key) / 4;
#else
  auto found = std::find(keys.begin(), keys.end(), key);
#endif
  if (found != keys.end())
    return found - keys.begin();
  keys.push_back(key);
  return keys.size() - 1;
}

int main() {
  std::vector<int> keys;
  REPEAT(630000) add_checksum(intern_key(keys, get_random_below(400)));
  print_checksum();
}

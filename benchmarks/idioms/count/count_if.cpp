// The fraction of audio samples that clip, by std::count_if.
#include "byte_count.h"
#include <algorithm>
#include <vector>

#ifdef BY_HAND
INLINE __m128i match_clipped(__m128i samples, int limit) {
  return _mm_cmpgt_epi16(samples, _mm_set1_epi16(limit)) |
         _mm_cmplt_epi16(samples, _mm_set1_epi16(1000 - limit));
}
#endif

KERNEL double get_clipped_fraction(const std::vector<int16_t> &samples, int16_t high) {
  int16_t low = 1000 - high;
  auto first = samples.begin();
  std::ptrdiff_t count = 0;
#ifdef BY_HAND
  count = count_blocks(samples.data(), samples.size() / 8, match_clipped, high) / 2;
  first += samples.size() & -8;
#endif
  count += std::count_if(first, samples.end(), [=](int16_t x) { return x > high || x < low; });
  return double(count) / samples.size();
}

int main() {
  std::vector<int16_t> samples(5003);
  std::generate(samples.begin(), samples.end(), get_random);
  REPEAT(49000) add_checksum(1e6 * get_clipped_fraction(samples, 20000 + get_random_below(9000)));
  print_checksum();
}

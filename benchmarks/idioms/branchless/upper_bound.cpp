// Samples a discrete distribution, by std::upper_bound on its cumulative weights.
#include "../common.h"
#include <algorithm>
#include <vector>

KERNEL size_t sample_index(const std::vector<double> &cumulative, double fraction) {
  double target = fraction * cumulative.back();
#ifdef BY_HAND
  size_t first = 0;
  for (size_t count = cumulative.size(); count;) {
    size_t half = count / 2, is_above = !(target < cumulative[first + half]);
    first = __builtin_unpredictable(is_above) ? first + half + 1 : first;
    count = (count - is_above) / 2;
  }
  return first;
#else
  return std::upper_bound(cumulative.begin(), cumulative.end(), target) - cumulative.begin();
#endif
}

int main() {
  std::vector<double> cumulative(2000);
  double total = 0;
  for (double &value : cumulative)
    value = total += 1 + get_random_real();
  REPEAT(930000) add_checksum(sample_index(cumulative, 0.5 + get_random_real()));
  print_checksum();
}

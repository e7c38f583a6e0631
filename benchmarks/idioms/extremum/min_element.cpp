// The least loaded of several queues, by std::min_element on floats.
#include "../common.h"
#include <algorithm>
#include <vector>

KERNEL size_t assign_task(std::vector<float> &loads, float cost) {
#ifdef BY_HAND
  auto least = loads.begin();
  size_t i = 0;
  float minimum = loads[0];
  __m128 minima[4];
  std::fill_n(minima, 4, _mm_set1_ps(minimum));
  for (; i + 16 <= loads.size(); i += 16)
    for (int k = 0; k < 4; k++)
      minima[k] = _mm_min_ps(_mm_loadu_ps(&loads[i + 4 * k]), minima[k]);
  __m128 lanes = _mm_min_ps(_mm_min_ps(minima[0], minima[1]), _mm_min_ps(minima[2], minima[3]));
  for (int k = 0; k < 4; k++)
    minimum = std::min(minimum, float(lanes[k]));
  for (; i < loads.size(); i++)
    minimum = std::min(minimum, loads[i]);
  if (minimum < loads[0]) {
    while (loads.end() - least >= 4 &&
           !_mm_movemask_ps(_mm_cmpeq_ps(_mm_loadu_ps(&*least), _mm_set1_ps(minimum))))
      least += 4;
    while (*least != minimum)
      ++least;
  }
#else
  auto least = std::min_element(loads.begin(), loads.end());
#endif
  *least += cost;
  return least - loads.begin();
}

int main() {
  std::vector<float> loads(1000);
  REPEAT(84000) add_checksum(assign_task(loads, 1 + get_random_real()));
  print_checksum();
}

// Counts the neighbours of a point whose dimension is a vector's size, usually 2.
#include "../common.h"
#include <vector>

KERNEL int count_neighbors(const std::vector<double> &points, const std::vector<double> &center,
                           double radius) {
  int count = 0;
  auto coordinate = points.begin();
#ifdef BY_HAND
  if (center.size() == 2)
    for (; coordinate != points.end(); coordinate += 2) {
      double dx = coordinate[0] - center[0], dy = coordinate[1] - center[1];
      count += dx * dx + dy * dy < radius * radius;
    }
#endif
  while (coordinate != points.end()) {
    double distance = 0;
    for (double origin : center) {
      double difference = *coordinate++ - origin;
      distance += difference * difference;
    }
    if (distance < radius * radius)
      ++count;
  }
  return count;
}

int main() {
  std::vector<double> points(4000);
  for (double &value : points)
    value = get_random_real();
  REPEAT(11000) add_checksum(count_neighbors(points, {get_random_real(), get_random_real()}, 0.3));
  print_checksum();
}

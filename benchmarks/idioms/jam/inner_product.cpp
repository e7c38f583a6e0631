// The lower triangle of a Gram matrix, by std::inner_product over nested vectors.
#include "../common.h"
#include <numeric>
#include <vector>

using Matrix = std::vector<std::vector<double>>;

KERNEL void compute_gram_matrix(const Matrix &points, Matrix &gram) {
  for (size_t i = 0; i < points.size(); ++i) {
    const auto &point = points[i];
    size_t j = 0;
#ifdef BY_HAND
    for (size_t size = point.size(); j + 3 <= i; j += 4) {
      double *out = &gram[i][j], sums[4] = {};
      bool is_safe = are_disjoint(out, 32, point.data(), 8 * size);
      for (int k = 0; k < 4; k++)
        is_safe &= are_disjoint(out, 32, points[j + k].data(), 8 * size);
      if (!is_safe)
        break;
      for (size_t d = 0; d < size; d++)
        for (int k = 0; k < 4; k++)
          sums[k] = sums[k] + point[d] * points[j + k][d];
      memcpy(out, sums, sizeof sums);
    }
#endif
    for (; j <= i; ++j)
      gram[i][j] = std::inner_product(point.begin(), point.end(), points[j].begin(), 0.0);
  }
}

int main() {
  Matrix points(70, std::vector<double>(400)), gram(70, std::vector<double>(70));
  for (auto &point : points)
    for (double &value : point)
      value = get_random_real();
  REPEAT(79) compute_gram_matrix(points, gram);
  for (auto &row : gram)
    add_checksum_bytes(row.data(), 8 * row.size());
  print_checksum();
}

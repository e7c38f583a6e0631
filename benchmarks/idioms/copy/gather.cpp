// Gathers vertices with a run-time number of attributes, by std::copy_n.
#include "short_copy.h"
#include <algorithm>
#include <vector>

KERNEL void gather_vertices(const float *vertices, const std::vector<int> &indices, size_t width,
                            float *out) {
  for (int index : indices) {
#ifdef BY_HAND
    move_short(out, vertices + index * width, width * sizeof *out);
    out += width;
#else
    out = std::copy_n(vertices + index * width, width, out);
#endif
  }
}

int main() {
  static float vertices[500 * 8], out[1000 * 8];
  std::vector<int> indices(1000);
  FILL(vertices, get_random_real());
  for (int &index : indices)
    index = get_random_below(500);
  REPEAT(17000) gather_vertices(vertices, indices, 2 + repetition % 7, out);
  add_checksum_bytes(out, sizeof out);
  print_checksum();
}

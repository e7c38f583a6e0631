// An image class: each byte store may alias the vector's pointer and the loop bounds.
#include "../common.h"
#include <vector>

struct Image {
  int width, height;
  std::vector<uint8_t> pixels;
  void blend(const Image &other);
};

KERNEL void Image::blend(const Image &other) {
#ifdef BY_HAND
  uint8_t *out = pixels.data();
  const uint8_t *in = other.pixels.data();
  size_t size = width > 0 && height > 0 ? size_t(width) * height : 0;
  if (are_disjoint(out, size, this, sizeof *this) &&
      are_disjoint(out, size, &other, sizeof other)) {
    for (int y = 0, rows = height, columns = width; y < rows; ++y)
      for (int x = 0; x < columns; ++x)
        out[y * columns + x] = (out[y * columns + x] + in[y * columns + x] + 1) / 2;
    return;
  }
#endif
  for (int y = 0; y < height; ++y)
    for (int x = 0; x < width; ++x)
      pixels[y * width + x] = (pixels[y * width + x] + other.pixels[y * width + x] + 1) / 2;
}

int main() {
  Image a{200, 100, std::vector<uint8_t>(20000)}, b = a;
  for (auto &pixel : b.pixels)
    pixel = get_random();
  REPEAT(2000) a.blend(b);
  add_checksum_bytes(a.pixels.data(), a.pixels.size());
  print_checksum();
}

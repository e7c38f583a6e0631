// Keeps the particles above an energy threshold, by std::copy_if.
#include "../common.h"
#include <algorithm>

struct Particle {
  float energy;
  int id;
};

KERNEL Particle *keep_energetic(const Particle *first, const Particle *last, Particle *out,
                                float threshold) {
#ifdef BY_HAND
  size_t size = (last - first) * sizeof *first;
  for (bool is_safe = are_disjoint(first, size, out, size); is_safe && last - first >= 128;) {
    Particle buffer[128];
    size_t count = 0;
    for (int i = 0; i < 128; i++, first++) {
      buffer[count] = *first;
      count += first->energy > threshold;
    }
    out = std::copy_n(buffer, count, out);
  }
#endif
  return std::copy_if(first, last, out, [=](const Particle &p) { return p.energy > threshold; });
}

int main() {
  static Particle particles[100000], kept[100000];
  FILL(particles, (Particle{float(get_random_real()), int(i)}));
  REPEAT(120)
  add_checksum(
      keep_energetic(particles, particles + LENGTH(particles), kept, get_random_real() / 4) - kept);
  add_checksum_bytes(kept, sizeof kept);
  print_checksum();
}

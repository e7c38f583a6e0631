// In C++14 a vector does not honor an alignment above 16. This allocator always gives OFFSET.
#include <cstdio>
#include <vector>

struct alignas(32) Particle {
  float values[8];
};
typedef double Lanes __attribute__((vector_size(32)));

alignas(64) static char arena[1 << 16];
static volatile int offset = OFFSET;

template <class T> struct ArenaAllocator {
  using value_type = T;
  T *allocate(size_t) { return reinterpret_cast<T *>(arena + offset); }
  void deallocate(T *, size_t) {}
};

__attribute__((noinline)) void advance(Particle *particles, int count) {
  for (int index = 0; index < count; index++)
    for (int lane = 1; lane < 8; lane++)
      particles[index].values[lane] = particles[index].values[lane - 1] / 2 + lane;
}

#if OFFSET >= 16
__attribute__((noinline)) void copy(Particle &target, const Particle &source) { target = source; }
__attribute__((noinline)) float read_last(Particle particle) { return particle.values[7]; }
__attribute__((noinline)) float pass_by_value(Particle &particle) {
  return read_last(particle) + 1;
}
__attribute__((noinline)) void scale(Lanes *lanes, int count) {
  for (int index = 0; index < count; index++)
    lanes[index] = lanes[index] * 2 + 1;
}

int main() {
  std::vector<Particle, ArenaAllocator<Particle>> particles(100);
  advance(particles.data(), 99);
  copy(particles[99], particles[1]);
  scale(reinterpret_cast<Lanes *>(particles.data()), 50);
  std::printf("%a %a", pass_by_value(particles[99]), particles[3].values[1]);
}
#else
struct alignas(16) Pair {
  long first, second;
};

__attribute__((noinline)) void shift(Pair &pair) { pair.first >>= 3, pair.second >>= 5; }

int main() {
  Pair *pair = ArenaAllocator<Pair>().allocate(1);
  pair->second = 64;
  shift(*pair);
  std::printf("%ld", pair->second);
}
#endif

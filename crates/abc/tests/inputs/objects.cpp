// Templates, virtual calls, exceptions, static constructors and function addresses.
#include <cstdio>
#include <stdexcept>

struct Big {
  long parts[6];
};

struct Shape {
  virtual long area(long scale) const = 0;
  virtual ~Shape() { std::puts("gone"); }
};

struct Square : Shape {
  __attribute__((noinline)) long area(long scale) const override {
    if (scale < 0)
      throw std::range_error("negative");
    return scale * scale;
  }
};

template <class T> __attribute__((noinline)) Big spread(T first) {
  Big big;
  for (long &part : big.parts)
    part = first++;
  return big;
}

__attribute__((noinline)) long by_value(Big big) { return big.parts[2] + big.parts[5]; }

__attribute__((noinline)) long on_the_stack(long a, long b, long c, long d, long e, long f,
                                            signed char g, long h) {
  return a + b * c - d + e * f + g * h;
}

typedef float Wide __attribute__((vector_size(32)));
__attribute__((noinline)) Wide twice(Wide values) { return values + values; }

__attribute__((noinline)) bool is_me(void *address) { return address == (void *)is_me; }

long early = by_value(spread(3));

int main(int argc, char **) {
  try {
    Square square;
    const Shape *volatile shape = &square;
    std::printf("%ld %ld\n", early, shape->area(argc + 4));
    std::printf("%ld %d\n", on_the_stack(argc, 2, 3, 4, 5, 6, -argc, 8), is_me((void *)is_me));
    std::printf("%g\n", twice(Wide{1, 2, 3, 4, 5, 6, 7, 8.0f * argc})[7]);
    shape->area(-argc);
  } catch (const std::exception &error) {
    std::puts(error.what());
  }
}

// Calls each generated kernel with edge-case bounds, and prints a checksum of all arrays.
// If the program gets any argument, no arrays overlap.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { LENGTH = 5600 };

static struct Arrays {
  double d[LENGTH], e[LENGTH];
  float f[LENGTH], g[LENGTH];
  uint8_t b[LENGTH];
  int16_t h[LENGTH];
  uint32_t w[LENGTH], x[LENGTH];
  uint64_t q[LENGTH];
} initial, arrays;

typedef void Kernel(int, int, double *, double *, float *, float *, uint8_t *, int16_t *,
                    uint32_t *, uint32_t *, uint64_t *);
Kernel kernel0_, kernel1_, kernel2_, kernel3_, kernel4_, kernel5_, kernel6_, kernel7_;
static Kernel *const kernels[] = {kernel0_, kernel1_, kernel2_, kernel3_,
                                  kernel4_, kernel5_, kernel6_, kernel7_};
// n, m, and the offset of each second array (e, g, x) into the first, or -1 for no overlap.
static const int calls[][3] = {{0, 0, -1},  {1, 2, -1},  {3, 1, -1}, {8, 4, -1}, {17, 3, -1},
                               {33, 8, -1}, {67, 9, -1}, {17, 5, 0}, {35, 2, 1}, {19, 7, 9}};

static uint64_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return state ^ state >> 29;
}

static double random_real(void) {
  static const double special[] = {0.0, -0.0, 1, -1, 0.5, 1.5, -2.5};
  return next_random() % 16 ? (int64_t)next_random() / 4e18 : special[next_random() % 7];
}

// NaNs are replaced first, because their sign and payload may legally differ.
static uint64_t compute_checksum(void) {
  for (int i = 0; i < LENGTH; i++) {
    arrays.d[i] = arrays.d[i] == arrays.d[i] ? arrays.d[i] : 7;
    arrays.e[i] = arrays.e[i] == arrays.e[i] ? arrays.e[i] : 7;
    arrays.f[i] = arrays.f[i] == arrays.f[i] ? arrays.f[i] : 7;
    arrays.g[i] = arrays.g[i] == arrays.g[i] ? arrays.g[i] : 7;
  }
  uint64_t sum = 0, word;
  for (size_t offset = 0; offset < sizeof arrays; offset += sizeof word) {
    memcpy(&word, (char *)&arrays + offset, sizeof word);
    sum += (word ^ word >> 31) * (2 * offset + 1);
  }
  return sum;
}

int main(int argc, char **argv) {
  for (int i = 0; i < LENGTH; i++) {
    initial.d[i] = random_real(), initial.e[i] = random_real(), initial.f[i] = random_real(),
    initial.g[i] = random_real();
    initial.b[i] = next_random(), initial.h[i] = next_random(), initial.q[i] = next_random();
    initial.w[i] = (uint32_t)next_random() >> next_random() % 32, initial.x[i] = next_random();
  }
  for (size_t kernel = 0; kernel < sizeof kernels / sizeof *kernels; kernel++)
    for (size_t call = 0; call < sizeof calls / sizeof *calls; call++) {
      // The odd kernels' parameters are `restrict`.
      int shift = calls[call][2], is_disjoint = shift < 0 || kernel % 2 || argc > 1;
      arrays = initial;
      kernels[kernel](calls[call][0], calls[call][1], arrays.d,
                      is_disjoint ? arrays.e : arrays.d + shift, arrays.f,
                      is_disjoint ? arrays.g : arrays.f + shift, arrays.b, arrays.h, arrays.w,
                      is_disjoint ? arrays.x : arrays.w + shift, arrays.q);
      printf("kernel%zu call %zu: %llx\n", kernel, call, (unsigned long long)compute_checksum());
    }
}

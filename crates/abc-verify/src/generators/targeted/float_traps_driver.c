// Calls each kernel on data with fill values, which its conditions exclude. It prints a checksum,
// and the exceptions that the baseline build does not raise.
#include <fenv.h>
#include <math.h>
#include <string.h>

enum { LENGTH = 256, FILL_COUNT = 5, CASE_COUNT = KERNEL_COUNT * FILL_COUNT };

typedef void Kernel(int, void *, void *, void *, void *, void *, void *, int *, int *);
Kernel kernel0_, kernel1_, kernel2_, kernel3_, kernel4_, kernel5_, kernel6_, kernel7_;
static Kernel *const kernels[] = {kernel0_, kernel1_, kernel2_, kernel3_,
                                  kernel4_, kernel5_, kernel6_, kernel7_};
static const float float_fills[FILL_COUNT] = {0, 3e38f, -2, NAN, INFINITY};
static const double double_fills[FILL_COUNT] = {0, 1e308, -2, NAN, INFINITY};

static struct {
  double double_x[LENGTH], double_r[LENGTH], double_y[LENGTH];
  float float_x[LENGTH], float_r[LENGTH], float_y[LENGTH];
  int is_valid[LENGTH], counts[LENGTH];
} data;

static void initialize_data(int fill_index) {
  memset(&data, 0, sizeof data);
  for (int i = 0; i < LENGTH; i++) {
    data.is_valid[i] = i % 7 != 3 && i % 11 != 1;
    data.float_x[i] = data.is_valid[i] ? 0.5f + i % 13 * 0.25f : float_fills[fill_index];
    data.double_x[i] = data.is_valid[i] ? 0.5 + i % 13 * 0.25 : double_fills[fill_index];
    data.double_r[i] = data.float_r[i] = 1.5f + i % 5;
  }
}

int main(void) {
  uint64_t raised[CASE_COUNT], baseline[CASE_COUNT];
  for (int index = 0; index < CASE_COUNT; index++) {
    initialize_data(index % FILL_COUNT);
    feclearexcept(FE_ALL_EXCEPT);
    kernels[index / FILL_COUNT](109, data.float_x, data.float_r, data.float_y, data.double_x,
                                data.double_r, data.double_y, data.is_valid, data.counts);
    raised[index] = fetestexcept(FE_ALL_EXCEPT & ~FE_INEXACT);
    uint64_t checksum = 0;
    for (size_t offset = 0; offset < sizeof data; offset++)
      checksum = checksum * 31 + ((unsigned char *)&data)[offset];
    printf("case %d: %lx\n", index, checksum);
  }
  load_baseline(raised, baseline, CASE_COUNT);
  for (int index = 0; index < CASE_COUNT; index++)
    if (raised[index] & ~baseline[index])
      printf("case %d raises %lx\n", index, raised[index] & ~baseline[index]);
}

// Inputs and a checksum for the textbook kernels.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline double unit(void) {
  static uint32_t state = 12345;
  state = state * 1664525 + 1013904223;
  return (state >> 8) / 16777216.0;
}

static inline void *create_doubles(long count) {
  double *values = malloc(count * sizeof *values);
  for (long i = 0; i < count; i++)
    values[i] = unit();
  return values;
}

static inline void *create_floats(long count) {
  float *values = malloc(count * sizeof *values);
  for (long i = 0; i < count; i++)
    values[i] = unit();
  return values;
}

static inline void *create_integers(long count, int bound) {
  int *values = malloc(count * sizeof *values);
  for (long i = 0; i < count; i++)
    values[i] = unit() * bound;
  return values;
}

static inline void print_checksum(const void *data, long bytes) {
  uint64_t sum = 0;
  for (long i = 0; i < bytes; i += 3)
    sum = sum * 31 + ((const unsigned char *)data)[i];
  printf("%llx\n", (unsigned long long)sum);
}

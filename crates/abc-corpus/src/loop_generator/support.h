// The arrays of a generated program: how they are filled before a kernel, and summed up after it.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// For the arrays that start a little way into another, and the corners of empty ones.
#define SLACK 32
#define BYTES ((MOST + SLACK) * 8)
#define SEEDS 4099
#define REPEAT(times) _Pragma("nounroll") for (int call = 0; call < times; call++)

static _Alignas(64) char a[BYTES], b[BYTES + 320], c[BYTES + 640];
static int p[MOST + SLACK];

static uint32_t draw(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return state >> 32;
}

#define SUPPORT(Type, Bits, value)                                                                 \
  __attribute__((noinline)) void prepare_##Type(long count, long n) {                              \
    char *arrays[] = {a, b, c};                                                                    \
    count += SLACK;                                                                                \
    for (int which = 0; which < 3; which++) {                                                      \
      Type *array = (Type *)arrays[which];                                                         \
      for (long i = 0; i < count && i < SEEDS; i++)                                                \
        array[i] = value;                                                                          \
      for (long i = SEEDS; i < count; i += SEEDS)                                                  \
        memcpy(array + i, array, (count - i < SEEDS ? count - i : SEEDS) * sizeof(Type));          \
    }                                                                                              \
    for (long i = 0; i < n + 4 && i < SEEDS; i++)                                                  \
      p[i] = n ? draw() % n : 0;                                                                   \
  }                                                                                                \
                                                                                                   \
  /* All NaNs count as one. */                                                                     \
  __attribute__((noinline)) void report_##Type(long count, const char *label) {                    \
    uint64_t sum = 0, sum_of_sums = 0;                                                             \
    for (long i = 0; i < count + SLACK; i++) {                                                     \
      Type values[] = {((Type *)a)[i], ((Type *)b)[i]};                                            \
      Bits bits[2];                                                                                \
      memcpy(bits, values, sizeof bits);                                                           \
      sum += (values[0] == values[0] ? bits[0] : 0) + 3 * (values[1] == values[1] ? bits[1] : 0);  \
      sum_of_sums += sum;                                                                          \
    }                                                                                              \
    printf("%s %llx %llx\n", label, (unsigned long long)sum, (unsigned long long)sum_of_sums);     \
  }

SUPPORT(double, uint64_t, 0.5 + draw() / 4294967296.0)
SUPPORT(float, uint32_t, 0.5f + draw() / 4294967296.0f)
SUPPORT(unsigned, uint32_t, draw() >> 20)
SUPPORT(uint8_t, uint8_t, draw() >> 24)

// Input generation and checksums for the programs that benchmarks/idioms.py measures.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef BY_HAND
#include <emmintrin.h>
#define LOAD_VECTOR(address) _mm_loadu_si128((const __m128i *)(address))
#endif

#define KERNEL __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define REPEAT(count) for (int repetition = 0; repetition < (count); repetition++)
// `value` is evaluated for each element, and may use the element's index `i`.
#define FILL(array, value)                                                                         \
  for (size_t i = 0; i < LENGTH(array); i++)                                                       \
  (array)[i] = (value)

static uint64_t random_state = 1, checksum;

static inline uint32_t get_random(void) {
  random_state = random_state * 6364136223846793005u + 1442695040888963407u;
  return random_state >> 32;
}

static inline uint32_t get_random_below(uint32_t limit) {
  return (uint64_t)get_random() * limit >> 32;
}

static inline double get_random_real(void) { return get_random() / 4294967296.0 - 0.5; }

// Writes a string of `size - 1` letters and separators, with one separator in `period` bytes.
static inline void fill_text(char *text, size_t size, unsigned period, const char *separators) {
  size_t separator_count = strlen(separators);
  for (size_t i = 0; i + 1 < size; i++)
    text[i] = get_random_below(period) ? 'a' + get_random_below(26)
                                       : separators[get_random_below(separator_count)];
  text[size - 1] = 0;
}

// The memory clobber keeps a kernel that only reads memory from being hoisted out of REPEAT.
static inline void add_checksum(uint64_t value) {
  checksum = checksum * 1000003 + value;
  __asm__ volatile("" ::: "memory");
}

static inline void add_checksum_bytes(const void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++)
    add_checksum(((const unsigned char *)bytes)[i]);
}

static inline void print_checksum(void) { printf("%016llx\n", (unsigned long long)checksum); }

// The run-time alias check of the hand versions. Sizes are in bytes.
static inline int are_disjoint(const void *a, size_t a_size, const void *b, size_t b_size) {
  return (uintptr_t)a + a_size <= (uintptr_t)b || (uintptr_t)b + b_size <= (uintptr_t)a;
}

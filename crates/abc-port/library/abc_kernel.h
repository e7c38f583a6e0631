// Support code for the kernels that `abc port cuda` generates, under nvcc, NVRTC or abc_cuda.h.
#ifndef ABC_KERNEL_H
#define ABC_KERNEL_H

#ifndef __CUDACC_RTC__
#include <stdio.h>
#endif

#ifdef __CUDACC__
#define ABC_INLINE inline __host__ __device__
#define ABC_MAY_ALIAS
#define ABC_PRINT_ERROR printf
#else
#include <math.h>
#include <stdlib.h>
#include <string.h>
#define __device__
#define ABC_INLINE inline
#define ABC_MAY_ALIAS __attribute__((may_alias))
#define ABC_PRINT_ERROR(...) fprintf(stderr, __VA_ARGS__)
#endif

// Integers are unsigned so that they wrap, and are cast to signed where the sign matters.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef char *abc_address;

// AT(T, address) is an lvalue of type T at `address`, exempt from strict aliasing.
template <class T> struct ABC_MAY_ALIAS abc_aliased {
  T value;
};
#define AT(T, address) (((abc_aliased<T> *)(address))->value)

template <class To, class From> ABC_INLINE To abc_bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Multiplies in the same order as flang's code, so that it rounds identically.
template <class T> ABC_INLINE T abc_powi(T base, i32 exponent) {
  T product = 1;
  for (i32 remaining_bits = exponent; remaining_bits; remaining_bits /= 2, base *= base)
    if (remaining_bits & 1)
      product *= base;
  return exponent < 0 ? 1 / product : product;
}

template <class T> ABC_INLINE T abc_modulo(T a, T p) {
  const T remainder = fmod(a, p);
  return remainder != 0 && (a < 0) != (p < 0) ? remainder + p : remainder;
}

// A saturating conversion from floating point to integer.
template <class To, class From> ABC_INLINE To abc_saturating_cast(From real) {
  const To max_value = ~0ull >> (65 - 8 * sizeof(To));
  return real >= (From)max_value       ? max_value
         : real > -(From)max_value - 1 ? (To)real
         : real < 0                    ? -max_value - 1
                                       : 0;
}

ABC_INLINE void abc_memmove(char *to, const char *from, u64 count) {
  for (u64 index = 0; index < count; index++)
    to[to < from ? index : count - 1 - index] = from[to < from ? index : count - 1 - index];
}

inline __device__ void abc_abort() {
#ifdef __CUDACC__
  __trap();
#else
  abort();
#endif
}

// Records `thread` as the owner of a byte range of an array, and aborts if another thread owns part
// of it. `owners` has one entry per GRANULARITY bytes.
template <int GRANULARITY>
__device__ void abc_check_race(const char *name, i32 *owners, i64 thread, i64 offset, i64 size) {
  const i32 owner_id = thread % 0x7fffffff + 1;
  for (i64 index = offset / GRANULARITY; size && index * GRANULARITY < offset + size; index++) {
    const i32 owner = *(volatile i32 *)(owners + index) == owner_id
                          ? owner_id
                          : atomicCAS(owners + index, 0, owner_id);
    if (owner && owner != owner_id) {
      ABC_PRINT_ERROR("abc: data race: two items access the same element of %s\n", name);
      abc_abort();
    }
  }
}

// An automatic array (a local of run-time size). On a GPU it uses the device heap, 8 MB by default.
struct abc_automatic_array {
  char *memory = nullptr;
  __device__ ~abc_automatic_array() { free(memory); }
  __device__ char *reallocate(u64 bytes) {
    free(memory);
    if (!(memory = (char *)malloc(bytes + 1)))
      abc_abort();
    return memory;
  }
};

template <class T> ABC_INLINE bool abc_is_floating_point() { return (T)0.5 != 0; }

// Reduction operators.
struct abc_sum {
  template <class T> static ABC_INLINE T identity() { return (T)-0.0; }
  template <class T> static ABC_INLINE T combine(T a, T b) {
    return abc_is_floating_point<T>() ? a + b : (T)((u64)a + (u64)b);
  }
};

struct abc_min {
  template <class T> static ABC_INLINE T identity() {
    return abc_is_floating_point<T>() ? (T)abc_bit_cast<float>(0x7f800000)
                                      : (T)(~0ull >> (65 - 8 * sizeof(T)));
  }
  template <class T> static ABC_INLINE T combine(T a, T b) { return a < b ? a : b; }
};

struct abc_max {
  template <class T> static ABC_INLINE T identity() { return -abc_min::identity<T>() - 1; }
  template <class T> static ABC_INLINE T combine(T a, T b) { return a > b ? a : b; }
};

// Each reduction variable has several replicas, which the launcher combines. On the CPU each worker
// has its own replica and needs no atomics; on a GPU the warps are spread over the replicas.
#ifdef ABC_ON_THREADS
inline i64 abc_select_replica(i64, i32) { return abc_cuda::worker; }
template <class Operator, class T> void abc_reduce(Operator, T *address, T value) {
  *address = Operator::combine(*address, value);
}
#else
inline __device__ i64 abc_select_replica(i64 thread, i32 replica_count) {
  return thread / 32 % replica_count;
}

template <int BYTES> struct abc_word {
  typedef u32 type;
};
template <> struct abc_word<8> {
  typedef u64 type;
};

template <class Operator, class T> __device__ void abc_reduce(Operator, T *address, T value) {
  typedef typename abc_word<sizeof(T)>::type Word;
  Word observed = abc_bit_cast<Word>(*address), expected;
  do {
    const Word desired =
        abc_bit_cast<Word>(Operator::combine(abc_bit_cast<T>(expected = observed), value));
    observed = desired == observed ? observed : atomicCAS((Word *)address, observed, desired);
  } while (observed != expected);
}
template <class T> __device__ void abc_reduce(abc_sum, T *address, T value) {
  atomicAdd(address, value);
}
inline __device__ void abc_reduce(abc_sum, i64 *address, i64 value) {
  atomicAdd((u64 *)address, (u64)value);
}
#endif

#endif

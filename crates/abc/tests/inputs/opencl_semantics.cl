// Each CHECK is true by the OpenCL C specification. One that fails clears passed[its line].

#define CHECK(...)                                                             \
  if (!(__VA_ARGS__))                                                          \
  passed[__LINE__] = 0
#define EQUALS(v, a, b, c, d) (v.x == a && v.y == b && v.z == c && v.w == d)

#include "semantics/outer.h"
#include "semantics/outer.h"

#define GLUE(a, b) a##b
#define JOIN(a, b) GLUE(a, b)
#define WIDTH 4
#define MAKE(...) (JOIN(float, WIDTH))(__VA_ARGS__)
#define CAST (float4)
#define COMPONENTS (1, 2, 3, 4)
#define STRING(x) #x
#define LOCAL __local
#define COUNT_ARGUMENTS(first, ...) PICK(first, ##__VA_ARGS__, 2, 1, 0)
#define PICK(a, b, c, d, ...) d

typedef struct {
  float weight;
  float4 position;
} Particle;
__constant int PRIMES[1 << 2] = {2, 3, 5, 7};

float get_next(int *counter) { return ++*counter; }

void check_literals(__global int *passed, int one) {
  int counter = 0;
  const float2 pair = (float2)(one, 2);
  float4 v = (float4)(one, 2.0f, 3, 4);
  CHECK(EQUALS(v, 1, 2, 3, 4));
  v = (float4)(pair, (float2)(3, 4)) + (float4)(0, pair, 0);
  CHECK(EQUALS(v, 1, 3, 5, 4));
  v = (float4)((float3)(5, 6, 7), get_next(&counter));
  CHECK(EQUALS(v, 5, 6, 7, 1));
  v = MAKE(4, 3, 2, 1);
  CHECK(EQUALS(v, 4, 3, 2, 1));
  v = CAST COMPONENTS;
  CHECK(EQUALS(v, 1, 2, 3, 4));
  v = (Quad)(1, 2, 3, 5) - make_in_header(1);
  CHECK(EQUALS(v, 0, 0, 0, 1));
  v = (float4)(2.0f) * (Quad)3 + (float4)-one;
  CHECK(EQUALS(v, 5, 5, 5, 5));
  v = (float4)((counter++, 9.0f));
  CHECK(EQUALS(v, 9, 9, 9, 9) && counter == 2);
  const int4 integers = (int4)(16777217, 2, 3, 4);
  CHECK(integers.x == 16777217 && ((double2)(0.1, 0.2)).y == 0.2);
  float lanes[8];
  vstore8((float8)(make_in_header(0), -v), 0, lanes);
  CHECK(lanes[3] == 3 && lanes[4] == -9 && vload3(1, lanes).x == 3);
  CHECK(sizeof(float3) == 16 && sizeof(int3) == 16 && sizeof(Particle) == 32);
  if (one)
    (counter++, counter++);
  CHECK((int)(counter++, 7) == 7 && counter == 5);
}

void check_functions(__global int *passed, int one) {
  const double tiny = one * 0x1p-40;
  const long large = (1L << 60) + one;
  const float infinity = 1.0f / (one - 1), not_a_number = infinity - infinity;
  CHECK(mad(1 + tiny, 2.0, tiny) == 2 + 3 * tiny);
  CHECK(clamp(1 + tiny, 0.0, 2.0) == 1 + tiny);
  CHECK(clamp(16777216 + one, 0, 1 << 30) == 16777217);
  CHECK(clamp(large, 0L, large + 1) == large && clamp(7 * one, 0, 9) / 2 == 3);
  CHECK(step(1 + tiny, 1.0) == 0 && step(1.0, 1 + tiny) == 1);
  CHECK(sizeof mad(1.0f, 1.0f, 1.0f) == 4 && sizeof step(1.0, 1.0) == 8);
  CHECK(clamp(not_a_number, 1.0f, 2.0f) == 1);
  CHECK(clamp((double2)(3, 1 + tiny), 0.0, 2.0).y == 1 + tiny);
  CHECK(min(large, large - 1) == large - 1 && max(0u, (uint)-one) == ~0u);
  CHECK(abs(-one) - 2 > 0 && abs((uint)-one) == ~0u);
  CHECK(hadd((uint)-one, 1u) == 1u << 31 && rhadd(-3 * one, 0) == -1);
  CHECK(mul24((uint)one << 23, 256u) > 0);
  CHECK(!any(one) && all(-one) && any((int2)(0, -one)) && !all((int2)(0, -1)));
  CHECK(convert_short_sat_rte(not_a_number) == 0);
  CHECK(convert_uchar_sat_rte(2.5 + tiny) == 3);
  CHECK(convert_uchar_sat_rte(2.5f * one) == 2 && convert_int(-2.5f) == -2);
  CHECK(convert_int_rtn(-2.5f * one) == -3 && convert_int_rtp(tiny) == 1);
  CHECK(convert_int_sat(infinity) == 2147483647 && convert_uint_sat(-one) == 0);
  CHECK(convert_char_sat(-large) == -128 && convert_long_sat(~0UL) > large);
  CHECK(convert_ushort2_sat_rte((float2)(-1, 1e9f)).y == 65535);
  CHECK(convert_float2((uint2)(1, 1u << 31)).y == 0x1p31f);
  int total = 0;
  for (int step = 0; step < 3; step++)
    total += PRIMES[step * one];
  CHECK(total == 10);
#ifndef IS_EMULATED
  CHECK(signbit(-1.0f * one) == 1 && signbit(-tiny) == 1);
  CHECK(isinf(-infinity) == 1 && isinf(-(double)infinity) == 1);
  CHECK(isnan(not_a_number) == 1 && isfinite(tiny) == 1);
  CHECK(sizeof rsqrt(1.0f) == 4 && sizeof exp10(1.0f) == 4);
  CHECK(sizeof sinpi(1.0f) == 4 && sizeof pow(1.0f, 2.0f) == 4);
  CHECK(sqrt(1 + 4 * tiny) > 1 && fma(1 + tiny, 1.0, tiny) == 1 + 2 * tiny);
  CHECK(round(2.5f * one) == 3 && fmin(not_a_number, 2.0f) == 2);
#endif
}

void check_shifts(__global int *passed, int one) {
  uint bits = 1;
  bits <<= 32 + one;
  CHECK(bits == 2 && (8u >> (32 + one)) == 4 && (1L << (64 + one)) == 2);
  CHECK((-8 >> one) == -4 && (1 << 2 + one >> 1) == 4);
  CHECK(((uchar)one << 8) == 256 && ((uchar2)(1, 2) << (uchar2)(9 * one)).y == 4);
}

void check_preprocessor(__global int *passed) {
  int recursive = 1, total = 0;
#define recursive (recursive + 1)
  CHECK(recursive == 2 && sizeof STRING(a + "b") == 8);
  CHECK(COUNT_ARGUMENTS(a) == 0 && COUNT_ARGUMENTS(a, b, c) == 2);
  CHECK(GLUE(, 4) == 4 && GLUE(4, ) == 4 && FROM_OPTIONS == 5);
#if -1 < 0u || (0 && 1 / 0) || !defined cl_khr_fp64 || defined(UNDEFINED)
#error not taken
#elif (1 ? 2 : 3) * 010 + 0x10 % 3 == 17 && __OPENCL_VERSION__ >= 120
#if 0
#else /* a comment
  of two lines */
  total = 1;
#endif
#else
#error not taken
#endif
#pragma unroll WIDTH
  for (int i = 0; i < 8; i++)
    total += i;
  CHECK(total == 29);
}

// Runs 6 work-items, in work-groups of any size.
__kernel void check(__global int *passed, int one) {
  LOCAL int slots[6];
  LOCAL int *own;
  own = slots + get_local_id(0);
  barrier(CLK_LOCAL_MEM_FENCE);
  *own = get_global_id(0);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  CHECK(slots[get_local_id(0)] == get_global_id(0));
  CHECK(get_global_size(0) == 6 && get_global_size(1) == 1);
  check_literals(passed, one);
  check_functions(passed, one);
  check_shifts(passed, one);
  check_preprocessor(passed);
  atomic_add(passed, 1);
}

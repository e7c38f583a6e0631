// A FIR filter with pointer loops and count-down counters.
#include "../common.h"

KERNEL void apply_filter(float *out, const float *in, size_t count, const float *taps,
                         size_t tap_count) {
#ifdef BY_HAND
  if (are_disjoint(out, 4 * count, in, 4 * (count + tap_count)) &&
      are_disjoint(out, 4 * count, taps, 4 * tap_count))
    for (; count >= 16; count -= 16, in += 16, out += 16) {
      __m128 sums[4] = {0};
      for (size_t j = 0; j < tap_count; j++)
        for (int k = 0; k < 4; k++)
          sums[k] += _mm_loadu_ps(in + j + 4 * k) * taps[j];
      memcpy(out, sums, sizeof sums);
    }
#endif
  while (count--) {
    const float *sample = in++, *tap = taps;
    float sum = 0;
    for (size_t remaining = tap_count; remaining; remaining--)
      sum += *sample++ * *tap++;
    *out++ = sum;
  }
}

int main(void) {
  static float in[2100], out[2001], taps[95];
  FILL(in, get_random_real());
  FILL(taps, get_random_real());
  REPEAT(650) apply_filter(out, in, LENGTH(out), taps, LENGTH(taps));
  add_checksum_bytes(out, sizeof out);
  print_checksum();
}

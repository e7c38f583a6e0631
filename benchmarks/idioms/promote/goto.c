// A biquad filter whose float state may alias its float output, with a goto loop.
#include "../common.h"

struct biquad {
  float b0, b1, b2, a1, a2, z1, z2;
};

static inline void filter_sample(struct biquad *filter, float x, float *out) {
  *out = filter->b0 * x + filter->z1;
  filter->z1 = filter->b1 * x + filter->z2 - filter->a1 * *out;
  filter->z2 = filter->b2 * x - filter->a2 * *out;
}

KERNEL void filter_samples(struct biquad *filter, const float *in, float *out, size_t count) {
#ifdef BY_HAND
  if (count && are_disjoint(filter, sizeof *filter, out, 4 * count) &&
      are_disjoint(filter, sizeof *filter, in, 4 * count)) {
    struct biquad local = *filter;
    while (count--)
      filter_sample(&local, *in++, out++);
    filter->z1 = local.z1, filter->z2 = local.z2;
    return;
  }
#endif
next:
  if (!count--)
    return;
  filter_sample(filter, *in++, out++);
  goto next;
}

int main(void) {
  static float in[2000], out[2000];
  struct biquad filter = {0.2f, 0.4f, 0.2f, -0.4f, 0.2f, 0, 0};
  FILL(in, get_random_real());
  REPEAT(7300) filter_samples(&filter, in, out, LENGTH(in));
  add_checksum_bytes(out, sizeof out);
  print_checksum();
}

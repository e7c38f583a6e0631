// Halves an image row: an inner loop over a run-time number of channels, usually 3.
#include "../common.h"

KERNEL void halve_row(uint8_t *out, const uint8_t *in, int width, int channels) {
#ifdef BY_HAND
  if (channels == 3) {
    for (long x = 0; x < width; x++)
      for (int c = 0; c < 3; c++)
        out[3 * x + c] = (in[6 * x + c] + in[6 * x + 3 + c]) / 2;
    return;
  }
#endif
  for (int x = 0; x < width; x++)
    for (int c = 0; c < channels; c++)
      out[x * channels + c] = (in[2 * x * channels + c] + in[(2 * x + 1) * channels + c]) / 2;
}

int main(void) {
  static uint8_t in[6000], out[3000];
  FILL(in, get_random());
  REPEAT(23000) halve_row(out, in, 1000, 3);
  add_checksum_bytes(out, sizeof out);
  print_checksum();
}

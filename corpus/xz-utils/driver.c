// Round trips through the .xz format with several filter chains.
#include "common/inputs.h"
#include "lzma.h"
#include <stdlib.h>

enum { SIZE = 384 * 272 * 3 };
static uint8_t text[SIZE], pixels[SIZE], packed[2 * SIZE], unpacked[SIZE];

static void round_trip(const char *label, const uint8_t *input, int preset,
                       lzma_match_finder finder, const lzma_filter *prefilter, lzma_check check) {
  lzma_options_lzma options;
  lzma_lzma_preset(&options, preset);
  options.dict_size = 1 << 18;
  options.mf = finder;
  lzma_filter chain[] = {{0}, {LZMA_FILTER_LZMA2, &options}, {LZMA_VLI_UNKNOWN}};
  if (prefilter)
    chain[0] = *prefilter;
  size_t size = 0, consumed = 0, produced = 0;
  uint64_t memory_limit = UINT64_MAX;
  if (lzma_stream_buffer_encode(prefilter ? chain : chain + 1, check, NULL, input, SIZE, packed,
                                &size, sizeof packed) ||
      lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &consumed, size, unpacked,
                                &produced, SIZE))
    exit(1);
  checksum_bytes(packed, size);
  checksum_bytes(unpacked, produced);
  print_checksum(label);
}

int main(void) {
  fill_text(text, SIZE);
  fill_image(pixels, 384, 272, 3);
  lzma_options_delta pixel_stride = {.type = LZMA_DELTA_TYPE_BYTE, .dist = 3};
  lzma_filter delta = {LZMA_FILTER_DELTA, &pixel_stride}, branches = {LZMA_FILTER_X86};
  for (int preset = 0; preset < 3; preset++) {
    round_trip("hc3", text, preset, LZMA_MF_HC3, &branches, LZMA_CHECK_SHA256);
    round_trip("hc4", text, preset + 1, LZMA_MF_HC4, NULL, LZMA_CHECK_SHA256);
  }
  round_trip("hc4 delta", pixels, 1, LZMA_MF_HC4, &delta, LZMA_CHECK_SHA256);
  round_trip("bt2", pixels, 4, LZMA_MF_BT2, NULL, LZMA_CHECK_CRC32);
  round_trip("bt3 delta", pixels, 5, LZMA_MF_BT3, &delta, LZMA_CHECK_CRC64);
  round_trip("bt3 fast", text, 3, LZMA_MF_BT3, NULL, LZMA_CHECK_CRC64);
  round_trip("bt4", text, 6, LZMA_MF_BT4, NULL, LZMA_CHECK_CRC64);
  for (int skip = 0; skip < 100; skip++) {
    checksum_u64(lzma_crc32(text + skip, SIZE - skip, 0));
    checksum_u64(lzma_crc64(pixels + skip, SIZE - skip, 0));
  }
  print_checksum("checks");
  return 0;
}

// Round trips of text through Brotli at the qualities that web servers use.
#include "brotli/decode.h"
#include "brotli/encode.h"
#include "common/inputs.h"
#include <stdlib.h>

enum { SIZE = 3000000 };
static uint8_t text[SIZE], packed[SIZE], unpacked[SIZE];

static void round_trip(const char *label, int quality, size_t size) {
  size_t packed_size = SIZE, unpacked_size = SIZE;
  if (!BrotliEncoderCompress(quality, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC, size, text,
                             &packed_size, packed) ||
      BrotliDecoderDecompress(packed_size, packed, &unpacked_size, unpacked) !=
          BROTLI_DECODER_RESULT_SUCCESS)
    exit(1);
  checksum_bytes(packed, packed_size);
  checksum_bytes(unpacked, unpacked_size);
  print_checksum(label);
}

int main(void) {
  fill_text(text, SIZE);
  round_trip("quality 1", 1, SIZE);
  round_trip("quality 5", 5, SIZE);
  round_trip("quality 9", 9, SIZE / 3);
  round_trip("quality 11", 11, SIZE / 15);
  return 0;
}

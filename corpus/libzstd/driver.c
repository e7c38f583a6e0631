// Round trips through Zstandard, as large frames and as small messages, and dictionary training.
#define ZDICT_STATIC_LINKING_ONLY
#include "common/inputs.h"
#include "zdict.h"
#include "zstd.h"
#include <stdlib.h>

enum { SIZE = 800 * 640 * 3, SAMPLES = 1400, SAMPLE_SIZE = 1024 };
static unsigned char text[SIZE], pixels[SIZE], packed[2 * SIZE], unpacked[SIZE];

static size_t checked(size_t result) {
  if (ZSTD_isError(result))
    exit(1);
  return result;
}

static void round_trip(const char *label, const unsigned char *input, int message_size, int level,
                       int long_range, int repeats) {
  ZSTD_CCtx *encoder = ZSTD_createCCtx();
  ZSTD_DCtx *decoder = ZSTD_createDCtx();
  checked(ZSTD_CCtx_setParameter(encoder, ZSTD_c_compressionLevel, level));
  checked(ZSTD_CCtx_setParameter(encoder, ZSTD_c_enableLongDistanceMatching, long_range));
  while (repeats--)
    for (int at = 0; at + message_size <= SIZE; at += message_size) {
      size_t size =
          checked(ZSTD_compress2(encoder, packed, sizeof packed, input + at, message_size));
      checksum_bytes(packed, size);
      checksum_bytes(unpacked, checked(ZSTD_decompressDCtx(decoder, unpacked, SIZE, packed, size)));
    }
  ZSTD_freeCCtx(encoder);
  ZSTD_freeDCtx(decoder);
  print_checksum(label);
}

static void train_dictionary(void) {
  size_t sizes[SAMPLES];
  for (int i = 0; i < SAMPLES; i++)
    sizes[i] = SAMPLE_SIZE;
  ZDICT_fastCover_params_t cover = {.k = 200, .d = 8, .f = 16};
  checksum_bytes(
      packed, checked(ZDICT_trainFromBuffer_fastCover(packed, 8192, text, sizes, SAMPLES, cover)));
  print_checksum("dictionary");
}

int main(void) {
  fill_text(text, SIZE);
  fill_image(pixels, 800, 640, 3);
  round_trip("fast", text, SIZE, 1, 0, 6);
  round_trip("default", text, SIZE, 3, 0, 4);
  round_trip("long range", text, SIZE, 2, 1, 3);
  round_trip("pixels", pixels, SIZE, 1, 0, 6);
  round_trip("text messages", text, 1024, 1, 0, 4);
  round_trip("pixel messages", pixels, 1024, 1, 0, 4);
  round_trip("lazy", text, SIZE, 6, 0, 2);
  round_trip("greedy messages", text, 8192, 4, 0, 2);
  round_trip("optimal", pixels, SIZE, 16, 0, 1);
  train_dictionary();
  return 0;
}

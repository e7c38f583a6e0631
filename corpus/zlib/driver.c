// Round trips through zlib, as large streams and as small messages.
#include "common/inputs.h"
#include "zlib.h"
#include <stdlib.h>

enum { SIZE = 800 * 640 * 3, ZLIB = 15, GZIP = 31 };
static unsigned char text[SIZE], pixels[SIZE], packed[2 * SIZE], unpacked[SIZE];

static void round_trip(const char *label, unsigned char *input, int message_size, int level,
                       int strategy, int format) {
  z_stream encoder = {0}, decoder = {0};
  if (deflateInit2(&encoder, level, Z_DEFLATED, format, 8, strategy) ||
      inflateInit2(&decoder, format))
    exit(1);
  for (int at = 0; at + message_size <= SIZE; at += message_size) {
    encoder.next_in = input + at;
    encoder.avail_in = message_size;
    encoder.next_out = packed;
    encoder.avail_out = sizeof packed;
    if (deflate(&encoder, Z_FINISH) != Z_STREAM_END)
      exit(1);
    checksum_bytes(packed, encoder.total_out);
    decoder.next_in = packed;
    decoder.avail_in = encoder.total_out;
    decoder.next_out = unpacked;
    decoder.avail_out = sizeof unpacked;
    if (inflate(&decoder, Z_FINISH) != Z_STREAM_END)
      exit(1);
    checksum_bytes(unpacked, decoder.total_out);
    deflateReset(&encoder);
    inflateReset(&decoder);
  }
  deflateEnd(&encoder);
  inflateEnd(&decoder);
  print_checksum(label);
}

int main(void) {
  fill_text(text, SIZE);
  fill_image(pixels, 800, 640, 3);
  round_trip("default", text, SIZE, 6, Z_DEFAULT_STRATEGY, GZIP);
  round_trip("filtered", pixels, SIZE, 5, Z_FILTERED, ZLIB);
  for (int level = 1; level <= 3; level++) {
    round_trip("fast", text, SIZE, level, Z_DEFAULT_STRATEGY, GZIP);
    round_trip("runs", pixels, SIZE, level, Z_RLE, ZLIB);
    round_trip("huffman", text, SIZE, level, Z_HUFFMAN_ONLY, ZLIB);
    round_trip("messages", level == 1 ? text : pixels, 512 * level, level + 3, Z_DEFAULT_STRATEGY,
               ZLIB);
  }
  for (int skip = 0; skip < 40; skip++) {
    checksum_u64(crc32(0, text + skip, SIZE - skip));
    checksum_u64(adler32(1, pixels + skip, SIZE - skip));
  }
  print_checksum("checks");
  return 0;
}

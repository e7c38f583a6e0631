// Encodes generated stereo sound to MP3, as `lame -b 128` and `lame -V 2` do.
#include "common/inputs.h"
#include "lame.h"
#include <stdlib.h>

enum { CHUNK = 1152, FRAMES = 1050 * CHUNK };
static int16_t sound[2 * FRAMES];

static void encode(const char *label, vbr_mode mode) {
  unsigned char packed[LAME_MAXMP3BUFFER];
  lame_t encoder = lame_init();
  lame_set_VBR(encoder, mode);
  if (mode == vbr_off)
    lame_set_brate(encoder, 128);
  else
    lame_set_VBR_q(encoder, 2);
  if (lame_init_params(encoder) < 0)
    exit(1);
  for (int at = 0; at <= FRAMES; at += CHUNK) {
    int size = at < FRAMES ? lame_encode_buffer_interleaved(encoder, sound + 2 * at, CHUNK, packed,
                                                            sizeof packed)
                           : lame_encode_flush(encoder, packed, sizeof packed);
    if (size < 0)
      exit(1);
    checksum_bytes(packed, size);
  }
  lame_close(encoder);
  print_checksum(label);
}

int main(void) {
  fill_audio(sound, FRAMES, 2);
  encode("constant", vbr_off);
  encode("variable", vbr_default);
  return 0;
}

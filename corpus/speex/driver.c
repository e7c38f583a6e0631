// Encodes and decodes generated sound with Speex at several bands, qualities and complexities.
#include "common/inputs.h"
#include "speex/speex.h"
#include <stdlib.h>

enum { SAMPLES = 320000, MAX_FRAME = 640, LISTENERS = 2 };
static int16_t sound[SAMPLES];

static void round_trip(const char *label, int mode_id, int quality, int complexity, int variable) {
  const SpeexMode *mode = speex_lib_get_mode(mode_id);
  void *encoder = speex_encoder_init(mode), *decoders[LISTENERS];
  for (int i = 0; i < LISTENERS; i++)
    decoders[i] = speex_decoder_init(mode);
  int frame_size;
  speex_encoder_ctl(encoder, SPEEX_SET_QUALITY, &quality);
  speex_encoder_ctl(encoder, SPEEX_SET_COMPLEXITY, &complexity);
  speex_encoder_ctl(encoder, SPEEX_SET_VBR, &variable);
  speex_encoder_ctl(encoder, SPEEX_GET_FRAME_SIZE, &frame_size);
  SpeexBits bits;
  speex_bits_init(&bits);
  for (int at = 0; at + frame_size <= SAMPLES; at += frame_size) {
    int16_t frame[MAX_FRAME];
    char packet[256];
    memcpy(frame, sound + at, frame_size * sizeof *frame);
    speex_bits_reset(&bits);
    speex_encode_int(encoder, frame, &bits);
    int size = speex_bits_write(&bits, packet, sizeof packet);
    checksum_bytes(packet, size);
    for (int i = 0; i < LISTENERS; i++) {
      int lost = i > 0 && random_below(10) == 0;
      speex_bits_read_from(&bits, packet, size);
      if (speex_decode_int(decoders[i], lost ? NULL : &bits, frame))
        exit(1);
      checksum_bytes(frame, frame_size * sizeof *frame);
    }
  }
  speex_bits_destroy(&bits);
  speex_encoder_destroy(encoder);
  for (int i = 0; i < LISTENERS; i++)
    speex_decoder_destroy(decoders[i]);
  print_checksum(label);
}

int main(void) {
  fill_audio(sound, SAMPLES, 1);
  round_trip("narrow", SPEEX_MODEID_NB, 4, 1, 0);
  round_trip("wide", SPEEX_MODEID_WB, 8, 3, 0);
  round_trip("wide variable", SPEEX_MODEID_WB, 6, 2, 1);
  round_trip("ultra-wide", SPEEX_MODEID_UWB, 10, 4, 0);
  return 0;
}

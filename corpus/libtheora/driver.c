// Encodes a panning scene with Theora, and decodes it with and without post-processing.
#include "common/inputs.h"
#include "theora/theoradec.h"
#include "theora/theoraenc.h"
#include <stdlib.h>

enum { WIDTH = 320, HEIGHT = 240, SCENE = 512, FRAMES = 24, VIEWERS = 4 };
static unsigned char scene[SCENE * SCENE];

static void show(th_dec_ctx *decoder, ogg_packet *packet) {
  th_ycbcr_buffer planes;
  if (th_decode_packetin(decoder, packet, NULL) < 0 || th_decode_ycbcr_out(decoder, planes))
    exit(1);
  for (int i = 0; i < 3; i++)
    for (int y = 0; y < planes[i].height; y++)
      checksum_bytes(planes[i].data + y * planes[i].stride, planes[i].width);
}

static void round_trip(const char *label, int quality, int bit_rate) {
  th_info info, stream_info;
  th_comment comment, stream_comment;
  th_setup_info *setup = NULL;
  th_dec_ctx *decoders[VIEWERS];
  ogg_packet packet;
  th_info_init(&info);
  info.frame_width = info.pic_width = WIDTH;
  info.frame_height = info.pic_height = HEIGHT;
  info.fps_numerator = 25;
  info.fps_denominator = 1;
  info.pixel_fmt = TH_PF_420;
  info.quality = quality;
  info.target_bitrate = bit_rate;
  th_enc_ctx *encoder = th_encode_alloc(&info);
  th_info_init(&stream_info);
  th_comment_init(&comment);
  th_comment_init(&stream_comment);
  while (th_encode_flushheader(encoder, &comment, &packet) > 0)
    if (th_decode_headerin(&stream_info, &stream_comment, &setup, &packet) < 0)
      exit(1);
  for (int i = 0; i < VIEWERS; i++) {
    int post_processing = i == 0 ? 7 : 0;
    decoders[i] = th_decode_alloc(&stream_info, setup);
    th_decode_ctl(decoders[i], TH_DECCTL_SET_PPLEVEL, &post_processing, sizeof post_processing);
  }
  for (int frame = 0; frame < FRAMES; frame++) {
    // The planes move at different speeds, so that no motion vector predicts a block exactly.
    th_ycbcr_buffer planes = {{WIDTH, HEIGHT, SCENE, scene + frame * (SCENE + 3)},
                              {WIDTH / 2, HEIGHT / 2, SCENE, scene + 40 + frame},
                              {WIDTH / 2, HEIGHT / 2, SCENE, scene + frame * SCENE}};
    for (int i = 0; i < 4000; i++)
      scene[random_below(SCENE * SCENE)] += 24;
    if (th_encode_ycbcr_in(encoder, planes))
      exit(1);
    while (th_encode_packetout(encoder, frame == FRAMES - 1, &packet) > 0) {
      checksum_bytes(packet.packet, packet.bytes);
      for (int i = 0; i < VIEWERS; i++)
        show(decoders[i], &packet);
    }
  }
  for (int i = 0; i < VIEWERS; i++)
    th_decode_free(decoders[i]);
  th_setup_free(setup);
  th_comment_clear(&stream_comment);
  th_encode_free(encoder);
  print_checksum(label);
}

int main(void) {
  fill_image(scene, SCENE, SCENE, 1);
  round_trip("high quality", 56, 0);
  round_trip("fixed rate", 0, 400000);
  return 0;
}

// Encodes and decodes 20 ms frames with SILK, losing a packet now and then.
#include "API.h"
#include "common/inputs.h"
#include <stdlib.h>

enum { RATE = 48000, FRAME = RATE / 50, FRAMES = 100 };
static int16_t samples[2 * FRAME * FRAMES], decoded[2 * FRAME];

static void round_trip(const char *label, int frames, int channels, int inner_rate, int bit_rate,
                       int complexity) {
  silk_EncControlStruct settings = {0};
  silk_DecControlStruct format = {.nChannelsAPI = channels,
                                  .nChannelsInternal = channels,
                                  .API_sampleRate = RATE,
                                  .internalSampleRate = inner_rate,
                                  .payloadSize_ms = 20};
  int encoder_size, decoder_size;
  silk_Get_Encoder_Size(&encoder_size);
  silk_Get_Decoder_Size(&decoder_size);
  void *encoder = calloc(1, encoder_size), *decoder = calloc(1, decoder_size);
  if (silk_InitEncoder(encoder, 0, &settings) || silk_InitDecoder(decoder))
    exit(1);
  settings.nChannelsAPI = settings.nChannelsInternal = channels;
  settings.API_sampleRate = RATE;
  settings.minInternalSampleRate = settings.maxInternalSampleRate = inner_rate;
  settings.desiredInternalSampleRate = inner_rate;
  settings.payloadSize_ms = 20;
  settings.bitRate = bit_rate;
  settings.complexity = complexity;
  for (int i = 0; i < frames; i++) {
    unsigned char packet[1000] = {0};
    opus_int32 size = sizeof packet, produced;
    ec_enc writer;
    ec_dec reader;
    settings.maxBits = 8 * sizeof packet;
    ec_enc_init(&writer, packet, sizeof packet);
    if (silk_Encode(encoder, &settings, samples + i % FRAMES * FRAME * channels, FRAME, &writer,
                    &size, 0, 1))
      exit(1);
    ec_enc_done(&writer);
    ec_dec_init(&reader, packet, sizeof packet);
    if (silk_Decode(decoder, &format, i % 8 == 7, 1, &reader, decoded, &produced, 0))
      exit(1);
    checksum_bytes(decoded, produced * channels * sizeof *decoded);
  }
  free(decoder);
  free(encoder);
  print_checksum(label);
}

int main(void) {
  fill_audio(samples, 2 * FRAME * FRAMES, 1);
  round_trip("narrow", 2500, 1, 8000, 10000, 0);
  round_trip("medium", 1700, 1, 12000, 16000, 2);
  round_trip("wide", 500, 1, 16000, 24000, 8);
  round_trip("stereo", 840, 2, 16000, 40000, 1);
  return 0;
}

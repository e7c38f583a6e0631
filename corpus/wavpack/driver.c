// Packs generated sound with WavPack in several modes, and unpacks each block.
#include "common/inputs.h"
#include "wavpack.h"
#include <stdlib.h>

enum { FRAMES = 200000 };
static int16_t sound[2 * FRAMES];
static int32_t samples[2 * FRAMES], unpacked[2 * FRAMES];

static int unpack_block(void *context, void *block, int32_t size) {
  char error[80];
  checksum_bytes(block, size);
  if (!((WavpackHeader *)block)->block_samples)
    return 1;
  WavpackContext *decoder =
      WavpackOpenRawDecoder(block, size, NULL, 0, 0, error, OPEN_DSD_NATIVE, 0);
  if (!decoder)
    exit(1);
  uint32_t frames =
      WavpackUnpackSamples(decoder, unpacked, ((WavpackHeader *)block)->block_samples);
  if (!frames || WavpackGetNumErrors(decoder))
    exit(1);
  checksum_bytes(unpacked, frames * WavpackGetNumChannels(decoder) * sizeof *unpacked);
  WavpackCloseFile(decoder);
  return 1;
}

static void round_trip(const char *label, int channels, int bytes, int flags, int extra) {
  WavpackConfig config = {.bytes_per_sample = bytes,
                          .bits_per_sample = 8 * bytes,
                          .num_channels = channels,
                          .channel_mask = channels == 2 ? 3 : 4,
                          .sample_rate = bytes == 1 ? 352800 : 44100,
                          .bitrate = 4,
                          .flags = flags | (extra ? CONFIG_EXTRA_MODE : 0),
                          .xmode = extra,
                          .float_norm_exp = bytes == 4 ? 127 : 0,
                          .qmode = bytes == 1 ? QMODE_DSD_MSB_FIRST : 0};
  WavpackContext *encoder = WavpackOpenFileOutput(unpack_block, NULL, NULL);
  if (!WavpackSetConfiguration64(encoder, &config, FRAMES, NULL) || !WavpackPackInit(encoder) ||
      !WavpackPackSamples(encoder, samples, FRAMES) || !WavpackFlushSamples(encoder))
    exit(1);
  WavpackCloseFile(encoder);
  print_checksum(label);
}

int main(void) {
  fill_audio(sound, FRAMES, 2);
  for (int i = 0; i < 2 * FRAMES; i++)
    samples[i] = sound[i];
  for (int channels = 1; channels <= 2; channels++) {
    round_trip("fast", channels, 2, CONFIG_FAST_FLAG, 0);
    round_trip("very high", channels, 2, CONFIG_VERY_HIGH_FLAG, 0);
    round_trip("extra", channels, 2, 0, 3);
    round_trip("hybrid", channels, 2, CONFIG_HYBRID_FLAG, 0);
    round_trip("hybrid high", channels, 2, CONFIG_HYBRID_FLAG | CONFIG_HIGH_FLAG, 0);
  }
  for (int i = 0; i < 2 * FRAMES; i++) {
    float sample = sound[i] / 33000.f;
    memcpy(samples + i, &sample, sizeof sample);
  }
  round_trip("float", 2, 4, 0, 0);
  round_trip("float high", 2, 4, CONFIG_HIGH_FLAG, 0);
  // DSD bytes whose density of ones follows the sound.
  static const int densities[] = {0x00, 0x10, 0x22, 0x52, 0x69, 0xad, 0xdd, 0xef};
  for (int i = 0; i < 2 * FRAMES; i++)
    samples[i] = densities[(sound[i] + 32768) >> 13];
  round_trip("dsd", 2, 1, 0, 0);
  round_trip("dsd high", 2, 1, CONFIG_HIGH_FLAG, 0);
  return 0;
}

// Encodes generated stereo sound to FLAC at several levels and depths, and decodes it.
#include "FLAC/stream_decoder.h"
#include "FLAC/stream_encoder.h"
#include "common/inputs.h"
#include <stdlib.h>

enum { FRAMES = 1200000 };
static int16_t sound[2 * FRAMES];
static FLAC__int32 samples[2 * FRAMES];
static FLAC__byte file[8 * FRAMES];
static size_t file_size, file_position;

static FLAC__StreamEncoderWriteStatus write_bytes(const FLAC__StreamEncoder *encoder,
                                                  const FLAC__byte *bytes, size_t size,
                                                  uint32_t count, uint32_t frame, void *context) {
  memcpy(file + file_size, bytes, size);
  file_size += size;
  return FLAC__STREAM_ENCODER_WRITE_STATUS_OK;
}

static FLAC__StreamDecoderReadStatus read_bytes(const FLAC__StreamDecoder *decoder,
                                                FLAC__byte *bytes, size_t *size, void *context) {
  if (*size > file_size - file_position)
    *size = file_size - file_position;
  memcpy(bytes, file + file_position, *size);
  file_position += *size;
  return *size ? FLAC__STREAM_DECODER_READ_STATUS_CONTINUE
               : FLAC__STREAM_DECODER_READ_STATUS_END_OF_STREAM;
}

static FLAC__StreamDecoderWriteStatus play(const FLAC__StreamDecoder *decoder,
                                           const FLAC__Frame *frame,
                                           const FLAC__int32 *const *channels, void *context) {
  for (int i = 0; i < 2; i++)
    checksum_bytes(channels[i], frame->header.blocksize * sizeof **channels);
  return FLAC__STREAM_DECODER_WRITE_STATUS_CONTINUE;
}

static void fail(const FLAC__StreamDecoder *decoder, FLAC__StreamDecoderErrorStatus status,
                 void *context) {
  exit(1);
}

static void round_trip(int depth, int level) {
  FLAC__StreamEncoder *encoder = FLAC__stream_encoder_new();
  FLAC__stream_encoder_set_channels(encoder, 2);
  FLAC__stream_encoder_set_bits_per_sample(encoder, depth);
  FLAC__stream_encoder_set_compression_level(encoder, level);
  file_size = file_position = 0;
  if (FLAC__stream_encoder_init_stream(encoder, write_bytes, NULL, NULL, NULL, NULL) ||
      !FLAC__stream_encoder_process_interleaved(encoder, samples, FRAMES) ||
      !FLAC__stream_encoder_finish(encoder))
    exit(1);
  FLAC__stream_encoder_delete(encoder);
  checksum_bytes(file, file_size);
  FLAC__StreamDecoder *decoder = FLAC__stream_decoder_new();
  if (FLAC__stream_decoder_init_stream(decoder, read_bytes, NULL, NULL, NULL, NULL, play, NULL,
                                       fail, NULL) ||
      !FLAC__stream_decoder_process_until_end_of_stream(decoder))
    exit(1);
  FLAC__stream_decoder_delete(decoder);
  print_checksum(depth == 16 ? "16-bit" : "24-bit");
}

int main(void) {
  fill_audio(sound, FRAMES, 2);
  for (int i = 0; i < 2 * FRAMES; i++)
    samples[i] = sound[i];
  round_trip(16, 0);
  round_trip(16, 2);
  round_trip(16, 5);
  round_trip(16, 8);
  for (int i = 0; i < 2 * FRAMES; i++)
    samples[i] = sound[i] * 255;
  round_trip(24, 1);
  round_trip(24, 6);
  return 0;
}

// Encodes a generated picture to JPEG 2000 in memory, and decodes it.
#include "common/inputs.h"
#include "openjpeg.h"
#include <stdlib.h>

enum { WIDTH = 800, HEIGHT = 600, CHANNELS = 3, SIZE = WIDTH * HEIGHT * CHANNELS };
static unsigned char pixels[SIZE], file[2 * SIZE];
static size_t file_size, file_position;

static OPJ_SIZE_T write_bytes(void *bytes, OPJ_SIZE_T size, void *context) {
  memcpy(file + file_size, bytes, size);
  file_size += size;
  return size;
}

static OPJ_SIZE_T read_bytes(void *bytes, OPJ_SIZE_T size, void *context) {
  if (size > file_size - file_position)
    size = file_size - file_position;
  memcpy(bytes, file + file_position, size);
  file_position += size;
  return size ? size : (OPJ_SIZE_T)-1;
}

// A compression ratio of zero selects lossless coding.
static void encode(float ratio) {
  opj_image_cmptparm_t layout = {.dx = 1, .dy = 1, .w = WIDTH, .h = HEIGHT, .prec = 8};
  opj_image_cmptparm_t layouts[CHANNELS] = {layout, layout, layout};
  opj_image_t *image = opj_image_create(CHANNELS, layouts, OPJ_CLRSPC_SRGB);
  image->x1 = WIDTH;
  image->y1 = HEIGHT;
  for (int i = 0; i < SIZE; i++)
    image->comps[i % CHANNELS].data[i / CHANNELS] = pixels[i];
  opj_cparameters_t parameters;
  opj_set_default_encoder_parameters(&parameters);
  parameters.tcp_numlayers = parameters.cp_disto_alloc = parameters.tcp_mct = 1;
  parameters.tcp_rates[0] = ratio;
  parameters.irreversible = ratio > 0;
  opj_codec_t *codec = opj_create_compress(OPJ_CODEC_J2K);
  opj_stream_t *stream = opj_stream_default_create(OPJ_FALSE);
  opj_stream_set_write_function(stream, write_bytes);
  file_size = 0;
  if (!opj_setup_encoder(codec, &parameters, image) || !opj_start_compress(codec, image, stream) ||
      !opj_encode(codec, stream) || !opj_end_compress(codec, stream))
    exit(1);
  opj_stream_destroy(stream);
  opj_destroy_codec(codec);
  opj_image_destroy(image);
  checksum_bytes(file, file_size);
  print_checksum("encoded");
}

static void decode(void) {
  opj_image_t *image;
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  opj_codec_t *codec = opj_create_decompress(OPJ_CODEC_J2K);
  opj_stream_t *stream = opj_stream_default_create(OPJ_TRUE);
  opj_stream_set_read_function(stream, read_bytes);
  opj_stream_set_user_data_length(stream, file_size);
  file_position = 0;
  if (!opj_setup_decoder(codec, &parameters) || !opj_read_header(stream, codec, &image) ||
      !opj_decode(codec, stream, image) || !opj_end_decompress(codec, stream))
    exit(1);
  for (int i = 0; i < CHANNELS; i++)
    checksum_bytes(image->comps[i].data, WIDTH * HEIGHT * sizeof(OPJ_INT32));
  opj_stream_destroy(stream);
  opj_destroy_codec(codec);
  opj_image_destroy(image);
  print_checksum("decoded");
}

int main(void) {
  fill_image(pixels, WIDTH, HEIGHT, CHANNELS);
  encode(0);
  decode();
  encode(10);
  decode();
  return 0;
}

// Encodes a generated picture to WebP, and decodes it at full size and as a thumbnail.
#include "common/inputs.h"
#include "src/webp/decode.h"
#include "src/webp/encode.h"
#include <stdlib.h>

enum { WIDTH = 800, HEIGHT = 600 };
static uint8_t pixels[WIDTH * HEIGHT * 3];

static void decode(const WebPMemoryWriter *file, int thumbnail) {
  WebPDecoderConfig config;
  WebPInitDecoderConfig(&config);
  config.output.colorspace = MODE_RGB;
  config.options.use_scaling = thumbnail;
  config.options.scaled_width = 300;
  config.options.scaled_height = 200;
  if (WebPDecode(file->mem, file->size, &config) != VP8_STATUS_OK)
    exit(1);
  checksum_bytes(config.output.u.RGBA.rgba, config.output.u.RGBA.size);
  WebPFreeDecBuffer(&config.output);
}

static void round_trip(const char *label, int height, int lossless, int quality, int method,
                       int sharp) {
  WebPConfig config;
  WebPPicture picture;
  WebPMemoryWriter file;
  WebPConfigInit(&config);
  config.lossless = lossless;
  config.quality = quality;
  config.method = method;
  config.use_sharp_yuv = sharp;
  WebPMemoryWriterInit(&file);
  WebPPictureInit(&picture);
  picture.use_argb = 1;
  picture.width = WIDTH;
  picture.height = height;
  picture.writer = WebPMemoryWrite;
  picture.custom_ptr = &file;
  if (!WebPPictureImportRGB(&picture, pixels, WIDTH * 3) || !WebPEncode(&config, &picture))
    exit(1);
  checksum_bytes(file.mem, file.size);
  for (int i = 0; i < 6; i++)
    decode(&file, i % 3 == 2);
  WebPPictureFree(&picture);
  WebPMemoryWriterClear(&file);
  print_checksum(label);
}

int main(void) {
  fill_image(pixels, WIDTH, HEIGHT, 3);
  round_trip("fast", HEIGHT, 0, 75, 2, 1);
  round_trip("default", HEIGHT, 0, 90, 4, 0);
  round_trip("trellis", HEIGHT / 2, 0, 85, 6, 0);
  round_trip("lossless", HEIGHT / 2, 1, 60, 4, 0);
  return 0;
}

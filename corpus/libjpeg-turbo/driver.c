// Encodes an image with many settings, and decodes each result in two ways.
#include "common/inputs.h"
#include "jpeglib.h"
#include <stdlib.h>

enum { WIDTH = 480, HEIGHT = 320 };
static unsigned char image[HEIGHT][WIDTH * 3];
static struct jpeg_error_mgr errors;

static unsigned long encode(unsigned char **bytes, int variant) {
  struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
  unsigned long size = 0;
  jpeg_create_compress(&jpeg);
  jpeg_mem_dest(&jpeg, bytes, &size);
  jpeg.image_width = WIDTH;
  jpeg.image_height = HEIGHT;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 60 + variant / 2, TRUE);
  jpeg.dct_method = variant % 3;
  jpeg.comp_info[0].v_samp_factor = 1 + variant % 2;
  jpeg.optimize_coding = variant % 5 < 2;
  jpeg.smoothing_factor = variant % 6 == 1 ? 20 : 0;
  if (variant % 5 == 0)
    jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  while (jpeg.next_scanline < HEIGHT)
    jpeg_write_scanlines(&jpeg, &(JSAMPROW){image[jpeg.next_scanline]}, 1);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  return size;
}

static void decode(const unsigned char *bytes, unsigned long size, int variant) {
  struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
  unsigned char row[WIDTH * 3];
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, bytes, size);
  jpeg_read_header(&jpeg, TRUE);
  jpeg.dct_method = variant % 3;
  jpeg.do_fancy_upsampling = variant % 2;
  jpeg.quantize_colors = variant % 17 < 3;
  jpeg.two_pass_quantize = variant % 17 == 0;
  jpeg.dither_mode = variant % 17 == 1 ? JDITHER_ORDERED : JDITHER_FS;
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < HEIGHT) {
    jpeg_read_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    checksum_bytes(row, WIDTH * jpeg.output_components);
  }
  jpeg_finish_decompress(&jpeg);
  jpeg_destroy_decompress(&jpeg);
}

int main(void) {
  fill_image(image[0], WIDTH, HEIGHT, 3);
  for (int variant = 0; variant < 70; variant++) {
    unsigned char *bytes = NULL;
    unsigned long size = encode(&bytes, variant);
    decode(bytes, size, 2 * variant);
    decode(bytes, size, 2 * variant + 1);
    free(bytes);
  }
  print_checksum("pixels");
  return 0;
}

// Writes PNGs with each filter and reads them with each transformation. The data is stored, not
// deflated, so that the time goes to libpng.
#include "common/inputs.h"
#include "png.h"

enum { WIDTH = 256, HEIGHT = 64, STRIDE = 8 * WIDTH };
static unsigned char pixels[HEIGHT * STRIDE], decoded[HEIGHT * STRIDE], file[2 * HEIGHT * STRIDE];
static png_color palette[256];
static size_t position;

// True `repeats` times, after which it prints the checksum.
static int phase(const char *label, int repeats) {
  static int done;
  if (done++ < repeats)
    return 1;
  done = 0;
  print_checksum(label);
  return 0;
}

static void put(png_structp png, png_bytep bytes, size_t size) {
  memcpy(file + position, bytes, size);
  position += size;
}

static void get(png_structp png, png_bytep bytes, size_t size) {
  memcpy(bytes, file + position, size);
  position += size;
}

static void flush(png_structp png) {}

static void encode(int type, int depth, int filter, int interlace) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
  png_infop info = png_create_info_struct(png);
  png_bytep rows[HEIGHT];
  for (int y = 0; y < HEIGHT; y++)
    rows[y] = pixels + y * STRIDE;
  position = 0;
  png_set_write_fn(png, NULL, put, flush);
  png_set_compression_level(png, 0);
  png_set_filter(png, 0, filter);
  png_set_IHDR(png, info, WIDTH, HEIGHT, depth, type, interlace, 0, 0);
  if (type == PNG_COLOR_TYPE_PALETTE)
    png_set_PLTE(png, info, palette, 1 << depth);
  png_write_info(png, info);
  png_set_packing(png);
  png_write_image(png, rows);
  png_write_end(png, info);
  png_destroy_write_struct(&png, &info);
  checksum_bytes(file + position - 64, 64);
}

static void decode(const char *label, int repeats, int type, int depth, int filter, int interlace,
                   void (*transform)(png_structp)) {
  png_bytep rows[HEIGHT];
  for (int y = 0; y < HEIGHT; y++)
    rows[y] = decoded + y * STRIDE;
  encode(type, depth, filter, interlace);
  for (int i = 0; i < repeats; i++) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    position = 0;
    png_set_read_fn(png, NULL, get);
    png_set_crc_action(png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
    png_read_info(png, info);
    if (transform)
      transform(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
    png_read_image(png, rows);
    png_destroy_read_struct(&png, &info, NULL);
  }
  checksum_bytes(decoded, sizeof decoded);
  print_checksum(label);
}

static void to_gray(png_structp png) { png_set_rgb_to_gray(png, 1, -1, -1); }

static void correct_gamma(png_structp png) { png_set_gamma(png, 2.2, 0.7); }

static void add_filler(png_structp png) { png_set_filler(png, 255, PNG_FILLER_AFTER); }

static void compose(png_structp png) {
  png_color_16 background = {0, 40, 90, 200, 0};
  png_set_background(png, &background, PNG_BACKGROUND_GAMMA_SCREEN, 0, 1);
}

int main(void) {
  enum {
    GRAY = PNG_COLOR_TYPE_GRAY,
    INDEXED = PNG_COLOR_TYPE_PALETTE,
    RGB = PNG_COLOR_TYPE_RGB,
    RGBA = PNG_COLOR_TYPE_RGBA,
    NONE = PNG_FILTER_NONE
  };
  fill_image(pixels, STRIDE / 4, HEIGHT, 4);
  fill_random(palette, sizeof palette);
  while (phase("choose filters", 150))
    encode(RGB, 8, PNG_ALL_FILTERS, 0);
  while (phase("write paeth", 130))
    encode(RGBA, 8, PNG_FILTER_PAETH, 0);
  while (phase("write interlaced", 360))
    encode(GRAY, 2, NONE, 1);
  decode("sub", 490, RGB, 8, PNG_FILTER_SUB, 0, NULL);
  decode("average", 380, RGBA, 8, PNG_FILTER_AVG, 0, NULL);
  decode("paeth", 200, RGB, 8, PNG_FILTER_PAETH, 0, NULL);
  decode("gray paeth", 750, GRAY, 8, PNG_FILTER_PAETH, 0, NULL);
  decode("interlaced", 260, RGB, 8, NONE, 1, NULL);
  decode("palette", 740, INDEXED, 4, NONE, 0, png_set_palette_to_rgb);
  decode("expand", 1200, GRAY, 2, NONE, 0, png_set_expand);
  decode("unpack", 1500, GRAY, 1, NONE, 0, png_set_packing);
  decode("widen", 730, RGB, 8, NONE, 0, png_set_expand_16);
  decode("narrow", 360, RGB, 16, PNG_FILTER_UP, 0, png_set_scale_16);
  decode("swap bytes", 1300, RGB, 16, NONE, 0, png_set_swap);
  decode("bgr", 1800, RGB, 8, NONE, 0, png_set_bgr);
  decode("strip alpha", 1300, RGBA, 8, NONE, 0, png_set_strip_alpha);
  decode("to colour", 1800, GRAY, 8, NONE, 0, png_set_gray_to_rgb);
  decode("to gray", 760, RGB, 8, NONE, 0, to_gray);
  decode("gamma", 740, RGB, 8, NONE, 0, correct_gamma);
  decode("filler", 1000, RGB, 8, NONE, 0, add_filler);
  decode("compose", 310, RGBA, 8, NONE, 0, compose);
  return 0;
}

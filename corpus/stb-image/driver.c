// Writes a generated picture in five formats to memory, and reads it back.
#include "common/inputs.h"
#include "stb_image.h"
#include "stb_image_write.h"
#include <stdlib.h>

enum { WIDTH = 960, HEIGHT = 720, SIZE = WIDTH * HEIGHT * 3 };
static unsigned char pixels[SIZE], file[2 * SIZE];
static float radiance[SIZE];
static int file_size;

static void append(void *context, void *bytes, int size) {
  memcpy(file + file_size, bytes, size);
  file_size += size;
}

static void read_back(const char *label, int repeats) {
  checksum_bytes(file, file_size);
  while (repeats--) {
    int width, height, stored, channels = 3 + repeats % 2;
    void *image;
    if (stbi_is_hdr_from_memory(file, file_size)) {
      image = stbi_loadf_from_memory(file, file_size, &width, &height, &stored, channels);
      channels *= sizeof(float);
    } else
      image = stbi_load_from_memory(file, file_size, &width, &height, &stored, channels);
    if (!image)
      exit(1);
    checksum_bytes(image, width * height * channels);
    stbi_image_free(image);
  }
  file_size = 0;
  print_checksum(label);
}

int main(void) {
  fill_image(pixels, WIDTH, HEIGHT, 3);
  for (int quality = 50; quality <= 95; quality += 15) {
    stbi_write_jpg_to_func(append, NULL, WIDTH, HEIGHT, 3, pixels, quality);
    read_back("jpeg", 5);
  }
  stbi_write_png_to_func(append, NULL, WIDTH, HEIGHT, 3, pixels, 0);
  read_back("png", 7);
  stbi_write_tga_to_func(append, NULL, WIDTH, HEIGHT, 3, pixels);
  read_back("tga", 6);
  stbi_write_bmp_to_func(append, NULL, WIDTH, HEIGHT, 3, pixels);
  read_back("bmp", 6);
  for (int i = 0; i < SIZE; i++)
    radiance[i] = pixels[i] / 64.f;
  stbi_write_hdr_to_func(append, NULL, WIDTH, HEIGHT, 3, radiance);
  read_back("hdr", 2);
  return 0;
}

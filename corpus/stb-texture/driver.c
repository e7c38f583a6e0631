// Resizes, compresses, generates and packs textures.
#include "common/inputs.h"
#include "stb_dxt.h"
#include "stb_image_resize.h"
#include "stb_perlin.h"
#include "stb_rect_pack.h"
#include <stdlib.h>

enum { SIDE = 640, SIZE = SIDE * SIDE * 4, SPRITES = 6000, ATLAS = 2048 };
static unsigned char pixels[SIZE], resized[4 * SIZE];
static float heights[SIDE * SIDE], resized_heights[4 * SIDE * SIDE];

static void generate_terrain(void) {
  for (int i = 0; i < SIDE * SIDE; i++) {
    float x = i % SIDE / 50.f, y = i / SIDE / 50.f;
    heights[i] = stb_perlin_ridge_noise3(x, y, 0.5f, 2, 0.5f, 1, 3) +
                 stb_perlin_fbm_noise3(x, y, 1.5f, 2, 0.5f, 2) +
                 stb_perlin_turbulence_noise3(x, y, 2.5f, 2, 0.5f, 2) +
                 stb_perlin_noise3_wrap_nonpow2(x, y, 3.5f, 5, 6, 7, 1);
  }
  checksum_bytes(heights, sizeof heights);
  print_checksum("noise");
}

static void resize(int side) {
  if (!stbir_resize_uint8(pixels, SIDE, SIDE, 0, resized, side, side, 0, 3))
    exit(1);
  checksum_bytes(resized, side * side * 3);
  if (!stbir_resize_uint8_srgb(pixels, SIDE, SIDE, 0, resized, side, side, 0, 4, 3, 0))
    exit(1);
  checksum_bytes(resized, side * side * 4);
  if (!stbir_resize_float(heights, SIDE, SIDE, 0, resized_heights, side, side, 0, 1))
    exit(1);
  checksum_bytes(resized_heights, side * side * sizeof(float));
  print_checksum("resize");
}

static void compress(int mode) {
  for (int y = 0; y < SIDE; y += 4)
    for (int x = 0; x < SIDE; x += 4) {
      unsigned char block[64], packed[32];
      for (int row = 0; row < 4; row++)
        memcpy(block + 16 * row, pixels + 4 * ((y + row) * SIDE + x), 16);
      stb_compress_dxt_block(packed, block, 1, mode);
      stb_compress_bc5_block(packed + 16, block);
      checksum_bytes(packed, sizeof packed);
    }
}

static void pack(int heuristic) {
  static stbrp_node nodes[ATLAS];
  static stbrp_rect sprites[SPRITES];
  stbrp_context context;
  stbrp_init_target(&context, ATLAS, ATLAS, nodes, ATLAS);
  stbrp_setup_heuristic(&context, heuristic);
  // One sprite a call, as a glyph cache adds them.
  for (int i = 0; i < SPRITES; i++) {
    sprites[i].w = 4 + random_below(30);
    sprites[i].h = 4 + random_below(30);
    stbrp_pack_rects(&context, sprites + i, 1);
  }
  checksum_bytes(sprites, sizeof sprites);
  print_checksum("atlas");
}

int main(void) {
  fill_image(pixels, SIDE, SIDE, 4);
  generate_terrain();
  for (int side = 150; side < 2 * SIDE; side += 180)
    resize(side);
  for (int i = 0; i < 14; i++)
    compress(i % 2 ? STB_DXT_HIGHQUAL : STB_DXT_NORMAL);
  print_checksum("blocks");
  pack(STBRP_HEURISTIC_Skyline_BL_sortHeight);
  pack(STBRP_HEURISTIC_Skyline_BF_sortHeight);
  return 0;
}

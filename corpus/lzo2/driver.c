// Round trips of text in blocks through the LZO algorithms.
#include "common/inputs.h"
#include "lzo/lzo1.h"
#include "lzo/lzo1a.h"
#include "lzo/lzo1b.h"
#include "lzo/lzo1c.h"
#include "lzo/lzo1f.h"
#include "lzo/lzo1x.h"
#include "lzo/lzo1y.h"
#include "lzo/lzo1z.h"
#include "lzo/lzo2a.h"
#include <stdlib.h>

enum { BLOCK = 160000, BLOCKS = 24 };
static unsigned char text[BLOCKS * BLOCK], packed[2 * BLOCK], unpacked[BLOCK];
static lzo_align_t workspace[(1 << 21) / sizeof(lzo_align_t)];

static const struct {
  const char *label;
  lzo_compress_t compress;
  lzo_decompress_t decompress;
  int blocks;
} methods[] = {
    {"1", lzo1_compress, lzo1_decompress, 16},
    {"1-99", lzo1_99_compress, lzo1_decompress, 4},
    {"1a", lzo1a_compress, lzo1a_decompress, 16},
    {"1a-99", lzo1a_99_compress, lzo1a_decompress, 4},
    {"1b-1", lzo1b_1_compress, lzo1b_decompress, 16},
    {"1b-5", lzo1b_5_compress, lzo1b_decompress_safe, 12},
    {"1b-9", lzo1b_9_compress, lzo1b_decompress, 8},
    {"1b-99", lzo1b_99_compress, lzo1b_decompress_safe, 4},
    {"1c-2", lzo1c_2_compress, lzo1c_decompress, 16},
    {"1c-4", lzo1c_4_compress, lzo1c_decompress_safe, 12},
    {"1c-8", lzo1c_8_compress, lzo1c_decompress, 8},
    {"1f-1", lzo1f_1_compress, lzo1f_decompress, 16},
    {"1x-1", lzo1x_1_compress, lzo1x_decompress, 24},
    {"1x-1-15", lzo1x_1_15_compress, lzo1x_decompress_safe, 24},
    {"1y-1", lzo1y_1_compress, lzo1y_decompress, 24},
    {"1x-999", lzo1x_999_compress, lzo1x_decompress_safe, 2},
    {"1z-999", lzo1z_999_compress, lzo1z_decompress, 2},
    {"2a-999", lzo2a_999_compress, lzo2a_decompress, 2},
};

int main(void) {
  if (lzo_init() != LZO_E_OK)
    return 1;
  fill_text(text, sizeof text);
  for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
    for (int block = 0; block < methods[i].blocks; block++) {
      lzo_uint packed_size;
      if (methods[i].compress(text + block * BLOCK, BLOCK, packed, &packed_size, workspace))
        return 1;
      checksum_bytes(packed, packed_size);
      for (int reader = 0; reader < 2; reader++) {
        lzo_uint size = BLOCK;
        if (methods[i].decompress(packed, packed_size, unpacked, &size, NULL) || size != BLOCK)
          return 1;
      }
      checksum_bytes(unpacked, BLOCK);
    }
    print_checksum(methods[i].label);
  }
  return 0;
}

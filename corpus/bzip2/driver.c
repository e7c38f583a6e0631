// Round trips through bzip2: both block sorts, and the fast and the small decoder.
#include "bzlib.h"
#include "common/inputs.h"
#include <stdlib.h>

enum { CAPACITY = 1 << 20 };
static char input[CAPACITY], packed[CAPACITY], unpacked[CAPACITY];

static void round_trip(const char *label, unsigned size, int level) {
  unsigned packed_size = CAPACITY;
  if (BZ2_bzBuffToBuffCompress(packed, &packed_size, input, size, level, 0, 0) != BZ_OK)
    exit(1);
  checksum_bytes(packed, packed_size);
  for (int small = 0; small < 2; small++) {
    unsigned unpacked_size = CAPACITY;
    if (BZ2_bzBuffToBuffDecompress(unpacked, &unpacked_size, packed, packed_size, small, 0) !=
        BZ_OK)
      exit(1);
    checksum_bytes(unpacked, unpacked_size);
  }
  print_checksum(label);
}

int main(void) {
  fill_text(input, 900000);
  round_trip("text", 900000, 9);
  // Long repeats make the main sort give up for the fallback sort.
  for (int at = 5000; at < 800000; at++)
    input[at] = input[at - 5000];
  round_trip("repeats", 800000, 4);
  fill_image((unsigned char *)input, 640, 480, 3);
  round_trip("pixels", 640 * 480 * 3, 1);
  return 0;
}

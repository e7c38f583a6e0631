// An Adler checksum of a file, by getc.
#include "streams.h"

#ifdef BY_HAND
#define getc read_byte
#endif

KERNEL uint64_t sum_file(FILE *file) {
  uint64_t low = 1, high = 0;
  int c;
  while ((c = getc(file)) != EOF) {
    low += c;
    high += low;
  }
  return high % 65521 << 16 | low % 65521;
}

int main(void) {
  FILE *file = create_text_file(1 << 17, 6, " \n");
  REPEAT(100) {
    rewind(file);
    add_checksum(sum_file(file));
  }
  print_checksum();
}

// Writes bytes as lines of hexadecimal digits, by fputc with error checks.
#include "streams.h"

#ifdef BY_HAND
#define fputc write_byte
#endif

KERNEL int write_hex(FILE *file, const uint8_t *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) {
    if (fputc("0123456789abcdef"[bytes[i] >> 4], file) == EOF ||
        fputc("0123456789abcdef"[bytes[i] & 15], file) == EOF)
      return -1;
    if (i % 32 == 31)
      fputc('\n', file);
  }
  return fflush(file);
}

int main(void) {
  static uint8_t bytes[1 << 16];
  FILE *file = create_text_file(1, 1, " ");
  FILL(bytes, get_random());
  REPEAT(100) {
    rewind(file);
    add_checksum(write_hex(file, bytes, sizeof bytes));
  }
  add_checksum_file(file);
  print_checksum();
}

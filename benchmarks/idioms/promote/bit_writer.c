// A bit writer whose fields are reloaded after each byte that it stores.
#include "../common.h"

struct bit_writer {
  uint8_t *next;
  uint64_t bits;
  int bit_count;
};

static inline void write_bits(struct bit_writer *writer, unsigned value, int width) {
  writer->bits |= (uint64_t)value << writer->bit_count;
  writer->bit_count += width;
  while (writer->bit_count >= 8) {
    *writer->next++ = writer->bits;
    writer->bits >>= 8;
    writer->bit_count -= 8;
  }
}

KERNEL void pack_values(struct bit_writer *writer, const uint16_t *values, int count, int width) {
#ifdef BY_HAND
  size_t size = ((size_t)count * width + writer->bit_count) / 8;
  if (count > 0 && size && are_disjoint(writer, sizeof *writer, writer->next, size)) {
    struct bit_writer local = *writer;
    for (int i = 0; i < count; i++)
      write_bits(&local, values[i], width);
    writer->next = local.next, writer->bits = local.bits, writer->bit_count = local.bit_count;
    return;
  }
#endif
  for (int i = 0; i < count; i++)
    write_bits(writer, values[i], width);
}

int main(void) {
  static uint16_t values[4000];
  static uint8_t out[8000];
  FILL(values, get_random_below(1 << 11));
  REPEAT(4300) pack_values(&(struct bit_writer){out, 0, 0}, values, LENGTH(values), 11);
  add_checksum_bytes(out, sizeof out);
  print_checksum();
}

// A class that delta-encodes a stream, by one-byte fread and fwrite calls.
#include "streams.h"

struct DeltaEncoder {
  FILE *input, *output;
  uint8_t previous;

#ifdef BY_HAND
  bool read(uint8_t &byte) {
    int c = read_byte(input);
    return c != EOF && (byte = c, true);
  }
  void write(uint8_t byte) { write_byte(byte, output); }
#else
  bool read(uint8_t &byte) { return fread(&byte, 1, 1, input) == 1; }
  void write(uint8_t byte) { fwrite(&byte, sizeof byte, 1, output); }
#endif
  void encode();
};

KERNEL void DeltaEncoder::encode() {
  for (uint8_t byte; read(byte); previous = byte)
    write(byte - previous);
}

int main() {
  DeltaEncoder encoder{create_text_file(1 << 16, 6, " "), create_text_file(1, 1, " "), 0};
  REPEAT(38) {
    rewind(encoder.input), rewind(encoder.output);
    encoder.encode();
  }
  add_checksum_file(encoder.output);
  print_checksum();
}

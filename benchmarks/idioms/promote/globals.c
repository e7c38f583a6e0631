// A stream cipher whose state is in globals, around stores through a char pointer.
#include "../common.h"

uint32_t cipher_state = 1, cipher_key = 0x9e3779b9;
long byte_count;

KERNEL void encrypt_bytes(char *p, char *end) {
#ifdef BY_HAND
  if (p < end && are_disjoint(p, end - p, &cipher_state, 4) &&
      are_disjoint(p, end - p, &cipher_key, 4) && are_disjoint(p, end - p, &byte_count, 8)) {
    uint32_t state = cipher_state, key = cipher_key;
    byte_count += end - p;
    for (; p < end; p++) {
      state = (state << 5 | state >> 27) + key;
      *p ^= state;
    }
    cipher_state = state;
  }
#endif
  for (; p < end; p++) {
    cipher_state = (cipher_state << 5 | cipher_state >> 27) + cipher_key;
    *p ^= cipher_state;
    byte_count++;
  }
}

int main(void) {
  static char text[8000];
  REPEAT(5600) encrypt_bytes(text, text + sizeof text);
  add_checksum(byte_count);
  add_checksum_bytes(text, sizeof text);
  print_checksum();
}

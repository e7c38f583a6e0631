// A tokenizer over a global stream, with fgetc, ungetc and gotos.
#include "streams.h"

#ifdef BY_HAND
#define fgetc read_byte
#endif

FILE *input;

KERNEL int read_token(char *token, int capacity) {
  int c, length = 0;
skip:
  c = fgetc(input);
  if (c == ' ')
    goto skip;
  if (c == EOF)
    return -1;
  if (c < 'a')
    return 0;
next:
  if (length < capacity)
    token[length++] = c;
  c = fgetc(input);
  if (c >= 'a')
    goto next;
  if (c != ' ')
    ungetc(c, input);
  return length;
}

int main(void) {
  char token[64];
  input = create_text_file(1 << 17, 12, "   ;");
  REPEAT(79) {
    rewind(input);
    for (int length; (length = read_token(token, sizeof token)) >= 0;)
      add_checksum(length ? length + token[0] : 0);
  }
  print_checksum();
}

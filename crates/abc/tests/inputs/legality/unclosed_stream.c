// `exit` flushes the stream, so the bytes in its buffer are not dead stores.
#include <stdio.h>

int main(int count, char **arguments) {
  FILE *file = fopen("/dev/stdout", "w");
  if (!file)
    return 1;
  fputc('a' + count, file);
  fputc('b' + count, file);
  fputc('c' + count, file);
  fputc('.', file);
}

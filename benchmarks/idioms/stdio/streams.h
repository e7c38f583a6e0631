#pragma once
#include "../common.h"
#ifdef BY_HAND
#include <sys/single_threaded.h>

// The unlocked forms access the stream's buffer inline. They are safe while there is one thread.
INLINE int read_byte(FILE *file) {
  return __libc_single_threaded ? getc_unlocked(file) : getc(file);
}

INLINE int write_byte(int c, FILE *file) {
  return __libc_single_threaded ? putc_unlocked(c, file) : putc(c, file);
}
#endif

static inline FILE *create_text_file(size_t size, unsigned period, const char *separators) {
  FILE *file = tmpfile();
  char *text = (char *)malloc(size);
  if (!file || !text) {
    perror("cannot create a temporary file");
    exit(1);
  }
  fill_text(text, size, period, separators);
  fwrite(text, 1, size, file);
  free(text);
  return file;
}

static inline void add_checksum_file(FILE *file) {
  char buffer[4096];
  rewind(file);
  for (size_t size; (size = fread(buffer, 1, sizeof buffer, file));)
    add_checksum_bytes(buffer, size);
}

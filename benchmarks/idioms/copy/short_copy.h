#pragma once
#include "../common.h"

#ifdef BY_HAND
// Copies `width` to `2 * width` bytes as two moves that may overlap. Both loads precede the stores.
INLINE void move_ends(char *out, const char *in, size_t size, size_t width) {
  char head[16], tail[16];
  memcpy(head, in, width), memcpy(tail, in + size - width, width);
  memcpy(out, head, width), memcpy(out + size - width, tail, width);
}

INLINE void move_short(void *destination, const void *source, size_t size) {
  char *out = (char *)destination;
  const char *in = (const char *)source;
  if (size > 32)
    memmove(out, in, size);
  else if (size >= 16)
    move_ends(out, in, size, 16);
  else if (size >= 8)
    move_ends(out, in, size, 8);
  else if (size >= 4)
    move_ends(out, in, size, 4);
  else if (size) {
    char first = in[0], middle = in[size / 2], last = in[size - 1];
    out[0] = first, out[size / 2] = middle, out[size - 1] = last;
  }
}
#endif

// Evaluates a script and prints its value.
#include "duktape.h"
#include <stdio.h>

int main(int argc, char **argv) {
  static char source[1 << 16];
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file)
    return 2;
  size_t size = fread(source, 1, sizeof source, file);
  fclose(file);
  duk_context *context = duk_create_heap_default();
  int status = duk_peval_lstring(context, source, size);
  puts(duk_safe_to_string(context, -1));
  duk_destroy_heap(context);
  return status;
}

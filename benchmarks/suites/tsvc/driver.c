#include <stdint.h>

#include "extern_arrays.h"
#include "harness.h"

#define ARRAY(name) {name, sizeof name}
static const struct {
  void *start;
  size_t size;
} arrays[] = {ARRAY(a),  ARRAY(b),  ARRAY(c),  ARRAY(d),  ARRAY(e),    ARRAY(x),
              ARRAY(aa), ARRAY(bb), ARRAY(cc), ARRAY(tt), ARRAY(indx), ARRAY(flat_2d_array)};

// Prints TSVC's checksum, and an exact one of all arrays, since a sum of floats hides small
// changes. Clears the arrays too: each kernel expects those of a new process.
void run(real_t (*kernel)(struct args_t *), const char *name, void *arguments) {
  real_t checksum = kernel(&(struct args_t){.arg_info = arguments});
  uint64_t bits = 0;
  for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) {
    for (size_t offset = 0; offset < arrays[i].size; offset += sizeof bits) {
      uint64_t word;
      memcpy(&word, (char *)arrays[i].start + offset, sizeof word);
      bits += word;
    }
    memset(arrays[i].start, 0, arrays[i].size);
  }
  printf(" %.9g %016llx\n", checksum, (unsigned long long)bits);
}

// The names come from here, since s3111 passes a wrong one to run.
int main(int argc, char **argv) {
#define KERNEL(name)                                                                               \
  int main_##name(int, char **);                                                                   \
  printf(#name);                                                                                   \
  main_##name(argc, argv);
#include "names.h"
}

#include <stdint.h>
#include <stdio.h>

enum { KERNEL_COUNT = 8 };

// Reads the measurements of the first run, which is the baseline build's. That run writes them.
static void load_baseline(const uint64_t *measured, uint64_t *baseline, size_t count) {
  FILE *file = fopen(RECORD_FILE, "wbx");
  if (file) {
    fwrite(measured, sizeof *measured, count, file);
    fclose(file);
  }
  file = fopen(RECORD_FILE, "rb");
  if (!file || fread(baseline, sizeof *baseline, count, file) != count)
    __builtin_trap();
  fclose(file);
}

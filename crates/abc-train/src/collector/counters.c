// The runtime of an instrumented program. It defines the counter array, and at exit writes it to
// the executable's path plus ".counts". COUNTER_COUNT is defined on the command line.
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

unsigned long __abc_counters[COUNTER_COUNT + 1];

__attribute__((destructor)) static void write_counters(void) {
  char path[PATH_MAX + sizeof ".counts"] = "";
  if (readlink("/proc/self/exe", path, PATH_MAX) < 0)
    return;
  FILE *file = fopen(strcat(path, ".counts"), "wb");
  if (file) {
    fwrite(__abc_counters, sizeof __abc_counters, 1, file);
    fclose(file);
  }
}

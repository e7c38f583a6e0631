// Aligns noisy reads to a generated genome in global, prefix and infix modes.
#include "common/inputs.h"
#include "edlib.h"
#include <stdlib.h>

enum { SIZE = 100000 };
static char genome[SIZE], noisy[SIZE];

static void align(const char *label, EdlibAlignMode mode, EdlibAlignTask task, int length,
                  int window, int count) {
  for (int i = 0; i < count; i++) {
    int start = random_below(SIZE - window);
    int offset = mode == EDLIB_MODE_HW ? random_below(window - length) : 0;
    EdlibAlignResult result = edlibAlign(noisy + start + offset, length, genome + start, window,
                                         edlibNewAlignConfig(-1, mode, task, NULL, 0));
    checksum_u64(result.editDistance);
    checksum_bytes(result.endLocations, result.numLocations * sizeof(int));
    if (task == EDLIB_TASK_PATH) {
      char *cigar =
          edlibAlignmentToCigar(result.alignment, result.alignmentLength, EDLIB_CIGAR_EXTENDED);
      checksum_bytes(cigar, strlen(cigar));
      free(cigar);
    }
    edlibFreeAlignResult(result);
  }
  print_checksum(label);
}

int main(void) {
  for (int at = 0; at < SIZE; at++)
    genome[at] = "ACGT"[random_below(4)];
  // Substitutions, and insertions that a later deletion cancels.
  for (int at = 0, lag = 0; at < SIZE; at++) {
    lag ^= random_below(30) == 0 && at > 0;
    noisy[at] = random_below(20) ? genome[at - lag] : "ACGT"[random_below(4)];
  }
  align("short", EDLIB_MODE_NW, EDLIB_TASK_PATH, 250, 250, 13000);
  align("long", EDLIB_MODE_NW, EDLIB_TASK_PATH, 8000, 8000, 50);
  align("prefix", EDLIB_MODE_SHW, EDLIB_TASK_DISTANCE, 1000, 1500, 1600);
  align("infix", EDLIB_MODE_HW, EDLIB_TASK_LOC, 150, 5000, 1600);
  return 0;
}

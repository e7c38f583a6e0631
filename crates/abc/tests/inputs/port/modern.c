// A port of some routines of modern.f90, using the header that `abc port c` generates.
#include "fortran.h"

#include <string.h>

void _QMworldPsection(abc_descriptor2 *a, int32_t *low, double *b) {
  for (int j = 1; j <= 2; j++)
    for (int i = 0; i <= 2; i++)
      SECTION_B(*low + i, j) = (SECTION_A(i, j) += i + 10 * j) * WORLD_FIELD(-1, 2);
}

void _QMworldPupdate_cells(int32_t *step) {
  CELL_FLUX(WORLD_CELLS(0), 2, 1) += *step;
  WORLD_CELLS(1).mass++;
  memcpy(WORLD_CELLS(-1).tag, "old", 3);
  WORLD_CELLS(-1).alive = *step < 2;
}

void _QMworldPramp(int32_t *values, int32_t *n) {
  for (int i = 1; i <= *n; i++)
    RAMP_VALUES(i) = i * i;
}

// With -DINDEX=5-i, it fills the array in reverse order.
#ifndef INDEX
#define INDEX i
#endif
#ifndef ID
#define ID i
#endif
void _QMworldPdeposit(int32_t *step) {
  for (int i = 1; i <= 4; i++)
    WORLD_BANK(INDEX).weight = 0.1 * i * *step, WORLD_BANK(INDEX).id = ID;
}

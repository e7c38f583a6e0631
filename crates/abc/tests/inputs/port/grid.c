// A port of some routines of grid.f. -DBUG=NAME injects a bug.
enum {
  NONE,
  LOWER_BOUND,
  ROW_MAJOR,
  COMMON_LAYOUT,
  OFF_BY_ONE,
  IN_CALL_500,
  TWO_ULPS,
  CRASH,
  HANG,
  EXIT,
  UNDERRUN,
  COUNTER
};
#ifndef BUG
#define BUG NONE
#endif

#include <math.h>
#include <stdlib.h>

struct {
  double u[30], v[30];
  int counts[2];
} grid_;
extern double tuning_;
extern float __BLNK__;

#define U(i, j) grid_.u[(i) + 6 * ((j) + 1)]
#define V(i, j) grid_.v[(i) - (BUG != LOWER_BOUND) + 6 * ((j) - 1)]

void relax_(int *step, double *resid) {
  grid_.counts[BUG == COMMON_LAYOUT]++;
  *resid = U(0, -1);
  if (*step == 2)
    return;
  for (int j = 0; j <= 2; j++)
    for (int i = 1; i <= 4; i++)
      *resid += V(i, j + 2) = tuning_ * (U(i - 1, j) + U(i, j + 1)) + *step;
  grid_.counts[BUG != COMMON_LAYOUT] = *step;
  if (BUG == TWO_ULPS)
    *resid = nextafter(nextafter(*resid, 0), 0);
  if (BUG == IN_CALL_500 && *step == 500)
    U(5, 3) = -1;
  if (BUG == CRASH)
    *(volatile int *)8 = 0;
  if (BUG == EXIT)
    exit(3);
  while (BUG == HANG)
    *(volatile int *)step = 0;
}

#ifdef BY_VALUE
void mix_(int rows, int *n, double *a, int *lda, double *b) {
  const int m = 4; // The results are equal, although the signature is wrong.
#else
void mix_(int *rows, int *n, double *a, int *lda, double *b) {
  const int m = *rows;
#endif
  double old[20];
  for (int i = 0; i < 20; i++)
    old[i] = a[i];
  for (int j = 0; j < *n; j++) {
    for (int i = 0; i < m; i++)
      a[BUG == ROW_MAJOR ? j + i * *lda : i + j * *lda] = old[i + j * *lda] / 2 + b[i] * (j + 1);
    b[j + 4 + (BUG == OFF_BY_ONE)] = old[j * *lda] / 2 + b[0] * (j + 1);
  }
  if (BUG == UNDERRUN)
    a[-1] = 0;
}

#ifndef STATIC_NAME
#define STATIC_NAME nticks
#endif
void tick_(int *step) {
  static int STATIC_NAME = 100;
  STATIC_NAME += *step + (BUG == COUNTER && *step == 4);
  __BLNK__ += STATIC_NAME;
}

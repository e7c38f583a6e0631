// Stands in for the SSE alignment kernels, which mapping without a CIGAR never calls.
#include <stdlib.h>

void ksw_extz2_sse(void) { abort(); }
void ksw_extd2_sse(void) { abort(); }
void ksw_exts2_sse(void) { abort(); }
void ksw_ll_qinit(void) { abort(); }
void ksw_ll_i16(void) { abort(); }

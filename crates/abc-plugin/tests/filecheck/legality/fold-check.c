// A function keeps its recipe unless the baseline folds one of its floats inexactly.
//
// RUN: clang recipe=pass=unroll-full output=report prefix=REPORT
// RUN: clang recipe=clone,pass=unroll-full output=report prefix=CLONE
// RUN: clang recipe=pass=unroll-full -emit-llvm prefix=IR

float sinf(float);
volatile int noise;
#define TWICE(code) code code

// IR-NOT: abc_p

// The baseline leaves this loop rolled. Unrolled, it must still round 0.1 * 10 to 1, and call
// `sinf`, which LLVM would fold in double precision.
// REPORT: @rolled: applied=[pass=unroll-full] rejected=[]
// CLONE: @rolled: applied=[clone,pass=unroll-full] rejected=[]
// IR-LABEL: define {{.*}}@rolled(
// IR: store {{.*}}double 0.000000e+00
// IR: call float @sinf(float noundef 2.000000e+00)
void rolled(double *out, float *sines) {
  for (int i = 0; i < 40; i++) {
    TWICE(TWICE(TWICE(noise++;)))
    out[i] = (0.1 * (i + 1)) * 10 - 1;
    sines[i] = sinf(i + 1);
  }
}

// The baseline vectorizes and unrolls this loop, and folds 0.1 * 10 - 1 to 2^-54.
// REPORT: @folded: applied=[] rejected=[pass=unroll-full]
// CLONE: @folded: applied=[] rejected=[clone,pass=unroll-full]
// IR-LABEL: define {{.*}}@folded(
// IR: double 0x3C90000000000000
// IR-NOT: abc_p
void folded(double *out) {
  for (int i = 0; i < 64; i++)
    out[i] = (0.1 * (i + 1)) * 10 - 1;
}

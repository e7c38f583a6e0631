// The vectorizer replaces this loop by one call with constant operands, which the baseline folds.
//
// RUN: clang recipe=pass=simplify output=report -fno-math-errno -fno-unroll-loops
// RUN: clang recipe=pass=simplify -emit-llvm prefix=IR -fno-math-errno -fno-unroll-loops

float sinf(float);

// CHECK: @fill_sines: applied=[] rejected=[pass=simplify]
// IR-LABEL: define {{.*}}@fill_sines(
// IR-NEXT: store <4 x float> <float 0x3FD1F38DA0000000,
void fill_sines(float *out) {
  for (int i = 0; i < 4; i++)
    out[i] = sinf(i + 1) / 3;
}

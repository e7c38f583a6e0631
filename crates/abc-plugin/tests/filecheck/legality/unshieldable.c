// The functions whose results or symbols no shield can protect get no rewrite.
//
// RUN: clang recipe=compact,skip=slp output=report

float fmaxf(float, float);
#define COPY_POSITIVE                                                                              \
  for (long i = 0, k = 0; i < count; i++)                                                          \
    if (in[i] > 0)                                                                                 \
      out[k++] = in[i];

// The order of the additions depends on the interleave count, which masks would change.
// CHECK: @pragma_reduction: applied=[] rejected=[compact,skip=slp]
double pragma_reduction(const int *in, int *out, long count, double *a, double *b) {
  COPY_POSITIVE
  double sum = 0;
#pragma clang loop vectorize(enable)
  for (long i = 0; i < count; i++)
    if (in[i] > 0)
      sum += a[i] * b[i];
  return sum;
}

// CHECK: @pragma_elementwise: applied=[compact] rejected=[skip=slp]
void pragma_elementwise(const int *in, int *out, long count, double *a, double *b) {
  COPY_POSITIVE
#pragma clang loop vectorize(enable)
  for (long i = 0; i < count; i++)
    a[i] *= b[i];
}

// For -0, the baseline's vector of two floats gives -0, and scalar code gives +0.
// CHECK: @clamp_pair: applied=[] rejected=[compact,skip=slp]
void clamp_pair(const int *in, int *out, long count, float *restrict a, const float *restrict b) {
  COPY_POSITIVE
  a[0] = fmaxf(b[0], 0);
  a[1] = fmaxf(b[1], 0);
}

// The clone for the frame check would define the label again.
// CHECK: @recursive_with_label: applied=[skip=slp] rejected=[compact]
void recursive_with_label(const int *in, int *out, long count) {
  if (count < 2)
    return;
  __asm__ volatile("unique_label:");
  recursive_with_label(in, out, count / 2);
  COPY_POSITIVE
}

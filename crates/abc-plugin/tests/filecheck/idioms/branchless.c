// RUN: clang recipe=branchless -fno-unroll-loops
// RUN: clang recipe=branchless output=report prefix=REPORT

// The stores of the two arms become one, so no scratch slot is read or written in the loop.
// CHECK-LABEL: distribute:
// CHECK: Loop Header
// CHECK-NOT: {{^[[:space:]]j}}
// CHECK: cmov
// CHECK-NOT: {{^[[:space:]]j}}
// CHECK: jne
// CHECK-NOT: {{^[[:space:]]j}}
// CHECK: .Lfunc_end
// REPORT-LABEL: @distribute:
// REPORT-NEXT: rewrites: branchless
void distribute(const int *in, long count, int *low, int *high, long *total) {
  for (long i = 0; i != count; i++)
    if (in[i] < 0)
      *low++ = in[i];
    else
      *total += in[i], *high++ = i;
}

// The float select must not become a branch, and its comparison must stay quiet.
// CHECK-LABEL: partition:
// CHECK: Loop Header
// CHECK-NOT: {{^[[:space:]](j|cmplt|minss|maxss)}}
// CHECK: ucomiss
// CHECK-NOT: {{^[[:space:]](j|cmplt|minss|maxss)}}
// CHECK: cmov
// CHECK-NOT: {{^[[:space:]](j|cmplt|minss|maxss)}}
// CHECK: jne
long partition(float *values, long count, float pivot) {
  long end = 0;
  for (long i = 0; i != count; i++)
    if (values[i] < pivot) {
      float value = values[i];
      values[i] = values[end];
      values[end++] = value;
    }
  return end;
}

// LLVM splits this loop into a nest, with one arm in each loop.
// CHECK-LABEL: merge_with_continue:
// CHECK-NOT: Depth=2
// CHECK: cmov
// CHECK-NOT: Depth=2
// CHECK: .Lfunc_end
// REPORT-LABEL: @merge_with_continue:
// REPORT-NEXT: rewrites: branchless
void merge_with_continue(int *out, const int *a, int a_count, const int *b, int b_count) {
  int i = 0, j = 0, k = 0;
  while (i < a_count && j < b_count) {
    if (a[i] < b[j]) {
      out[k++] = a[i++];
      continue;
    }
    out[k++] = b[j++];
  }
}

// REPORT-LABEL: @store_volatile:
// REPORT-NOT: rewrites
// REPORT: not branchless: a conditional operation may trap, or is volatile or atomic
void store_volatile(volatile int *out, const int *in, long count) {
  for (long i = 0; i < count; i++)
    if (in[i] < 0)
      *out = i;
}

// REPORT-LABEL: @divide_if_nonzero:
// REPORT-NOT: rewrites
// REPORT: not branchless: a conditional operation may trap, or is volatile or atomic
void divide_if_nonzero(int *values, long count) {
  for (long i = 0; i < count; i++)
    if (values[i])
      values[i] = 1000 / values[i];
}

// A condition on the index alone is predictable.
// REPORT-LABEL: @clear_all_but_one:
// REPORT-NOT: rewrites
void clear_all_but_one(int *values, long count, long kept) {
  for (long i = 0; i < count; i++)
    if (i != kept)
      values[i] = 0;
}

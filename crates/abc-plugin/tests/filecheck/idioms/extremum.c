// RUN: clang recipe=extremum
// RUN: clang recipe=extremum output=report prefix=REPORT

// The floats are compared as integers, since `cmpltps` signals on a NaN.
// CHECK-LABEL: find_largest:
// CHECK-NOT: {{cmp[a-z]+ps|maxps}}
// CHECK: pcmpgtd
// CHECK-NOT: {{cmp[a-z]+ps|maxps}}
// CHECK: .Lfunc_end
// REPORT-LABEL: @find_largest:
// REPORT-NEXT: rewrites: extremum
const float *find_largest(const float *first, const float *last) {
  const float *best = first;
  for (; first != last; first++)
    if (*first > *best)
      best = first;
  return best;
}

// The conditional load is vectorized only within a page that the scalar code has read.
// CHECK-LABEL: find_nearest:
// CHECK-DAG: cmpq ${{403[23]}},
// CHECK-DAG: pcmpgtd
// REPORT-LABEL: @find_nearest:
// REPORT-NEXT: rewrites: extremum
int find_nearest(const int *distances, const int *is_visited, int count) {
  int index = -1, minimum = __INT_MAX__;
  for (int i = 0; i < count; i++)
    if (!is_visited[i] && distances[i] < minimum)
      minimum = distances[i], index = i;
  return index;
}

// A vector division would also divide by the zeros.
// REPORT-LABEL: @find_smallest_ratio:
// REPORT-NOT: rewrites
double find_smallest_ratio(const double *a, const double *b, int count) {
  double best = 1e300;
  for (int i = 0; i < count; i++)
    if (b[i] != 0 && a[i] / b[i] < best)
      best = a[i] / b[i];
  return best;
}

// LLVM vectorizes this reduction.
// REPORT-LABEL: @find_integer_maximum:
// REPORT-NOT: rewrites
int find_integer_maximum(const int *values, int count) {
  int best = 0;
  for (int i = 0; i < count; i++)
    best = values[i] > best ? values[i] : best;
  return best;
}

// REPORT-LABEL: @find_volatile_maximum:
// REPORT-NOT: rewrites
// REPORT: not extremum: an access is volatile or atomic
float find_volatile_maximum(const volatile float *values, int count) {
  float best = 0;
  for (int i = 0; i < count; i++) {
    float value = values[i];
    best = value > best ? value : best;
  }
  return best;
}

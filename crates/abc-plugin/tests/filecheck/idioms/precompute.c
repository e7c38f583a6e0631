// RUN: clang recipe=precompute
double sqrt(double);

// CHECK-LABEL: sum_ratios:
// CHECK: divps
// CHECK-NOT: addps
// CHECK: .Lfunc_end
float sum_ratios(const float *x, const float *y, long count) {
  float sum = 0;
  for (long i = 0; i < count; i++)
    sum += x[i] / y[i];
  return sum;
}

// CHECK-LABEL: accumulate_roots:
// CHECK: sqrtpd
// CHECK: .Lfunc_end
void accumulate_roots(const double *x, double *out, long count) {
  double sum = 0;
  for (long i = 0; i < count; i++)
    out[i] = sum += sqrt(x[i]);
}

// CHECK-LABEL: filter_row:
// CHECK: psubb
// CHECK: .Lfunc_end
long filter_row(const unsigned char *row, const unsigned char *above, unsigned char *out,
                long count, long limit) {
  long sum = 0;
  for (long i = 0; i < count && sum <= limit; i++) {
    unsigned value = out[i] = row[i] - above[i];
    sum += value < 128 ? value : 256 - value;
  }
  return sum;
}

// A division after the exit could raise an exception.
// CHECK-LABEL: sum_ratios_to_limit:
// CHECK-NOT: divps
// CHECK: .Lfunc_end
float sum_ratios_to_limit(const float *x, const float *y, long count) {
  float sum = 0;
  for (long i = 0; i < count && sum < 100; i++)
    sum += x[i] / y[i];
  return sum;
}

// The store can change any later element.
// CHECK-LABEL: scatter_ratios:
// CHECK-NOT: divps
// CHECK: .Lfunc_end
void scatter_ratios(float *x, const float *y, const int *indexes, long count) {
  for (long i = 0; i < count; i++)
    x[indexes[i]] = x[i] / y[i];
}

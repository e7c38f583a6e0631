// RUN: clang recipe=jam=8 output=report prefix=REPORT
// RUN: clang recipe=jam=8

double sqrt(double);
void log_value(double value);

// REPORT-LABEL: @multiply_rows:
// REPORT-NEXT: rewrites: jam=8
// The lanes' elements are gathered into vectors.
// CHECK-LABEL: multiply_rows:
// CHECK: movhpd
// CHECK: addpd
void multiply_rows(double *y, double **rows, const double *x, int m, int n) {
  for (int i = 0; i < m; i++) {
    double sum = 0;
    for (int j = 0; j < n; j++)
      sum += rows[i][j] * x[j];
    if (sum > 0)
      y[i] = sqrt(sum);
  }
}

// REPORT-LABEL: @filter_samples:
// REPORT-NEXT: rewrites: jam=8
// Adjacent lanes read adjacent samples, so nothing is gathered.
// CHECK-LABEL: filter_samples:
// CHECK-NOT: unpcklps
// CHECK: movups
// CHECK: addps
void filter_samples(float *output, const float *input, const float *taps, int count,
                    int tap_count) {
  for (int i = 0; i < count; i++) {
    float sum = 0;
    for (int j = 0; j < tap_count; j++)
      sum += input[i + j] * taps[j];
    output[i] = sum;
  }
}

// REPORT-LABEL: @solve_lower_triangular:
// REPORT-NEXT: rewrites: jam=8
// CHECK-LABEL: solve_lower_triangular:
// CHECK: subpd
void solve_lower_triangular(double *x, const double *a, long n) {
  for (long i = 0; i < n; i++) {
    double sum = x[i];
    for (long j = 0; j < i; j++)
      sum = sum - a[i * n + j] / x[j];
    x[i] = sum;
  }
}

// REPORT-LABEL: @accumulate_in_memory:
// REPORT-NEXT: rewrites: jam=8
// CHECK-LABEL: accumulate_in_memory:
// CHECK: addpd
void accumulate_in_memory(double *y, const double *a, const double *x, long m, long n) {
  for (long i = 0; i < m; i++)
    for (long j = 0; j < n; j++)
      y[i] += a[i * n + j] * x[j];
}

// REPORT-LABEL: @add_scaled_columns:
// REPORT-NEXT: rewrites: jam=8
// CHECK-LABEL: add_scaled_columns:
void add_scaled_columns(double *y, const double *a, const double *x, long m, long n) {
  for (long j = 0; j < n; j++) {
    double scale = x[j];
    for (long i = 0; i < m; i++)
      y[i] += scale * a[j * m + i];
  }
}

// REPORT-LABEL: @log_large_sums:
// REPORT-NEXT: rewrites: jam=8
// A group that raises a flag is undone, since the call might have ended the loop first.
// CHECK-LABEL: log_large_sums:
// CHECK-DAG: stmxcsr
// CHECK-DAG: ldmxcsr
void log_large_sums(const double *a, long m, long n, int pass_count) {
  for (int pass = 0; pass < pass_count; pass++)
    for (long i = 0; i < m; i++) {
      double sum = pass;
      for (long j = 0; j < n; j++)
        sum += a[i * n + j];
      if (sum > 1e6)
        log_value(sum);
    }
}

// A group ends before the iteration that may return, so nothing is speculative.
// REPORT-LABEL: @factor_row:
// REPORT-NEXT: rewrites: jam=8
// CHECK-LABEL: factor_row:
// CHECK-NOT: stmxcsr
int factor_row(double **rows, int i, int is_verbose) {
  for (int j = 0; j <= i; j++) {
    double sum = rows[i][j];
    for (int k = 0; k < j; k++)
      sum -= rows[i][k] * rows[j][k];
    if (is_verbose && sum > 1)
      log_value(sum);
    if (j == i) {
      if (sum <= 0)
        return -1;
      rows[i][j] = sqrt(sum);
    } else
      rows[i][j] = sum / rows[j][j];
  }
  return 0;
}

// REPORT-LABEL: @log_every_sum:
// REPORT-NOT: rewrites:
// REPORT: not jam=8: a call in the outer loop may change the inner loop's inputs, or not return
void log_every_sum(const double *a, long m, long n) {
  for (long i = 0; i < m; i++) {
    double sum = 0;
    for (long j = 0; j < n; j++)
      sum += a[i * n + j];
    log_value(sum);
  }
}

// REPORT-LABEL: @sum_all_rows:
// REPORT-NOT: rewrites:
// REPORT: not jam=8: the inner loop needs a result of an earlier inner loop or outer iteration
double sum_all_rows(double **rows, int m, int n) {
  double sum = 0;
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++)
      sum += rows[i][j];
  return sum;
}

// The rows after the first match may be unmapped.
// REPORT-LABEL: @find_positive_row:
// REPORT-NOT: rewrites:
// REPORT: not jam=8: whether a later outer iteration runs depends on an inner loop's result
int find_positive_row(double **rows, int m, int n) {
  for (int i = 0; i < m; i++) {
    double sum = 0;
    for (int j = 0; j < n; j++)
      sum += rows[i][j];
    if (sum > 0)
      return i;
  }
  return -1;
}

// REPORT-LABEL: @publish_sums:
// REPORT-NOT: rewrites:
// REPORT: not jam=8: the outer loop has a volatile or atomic access
void publish_sums(volatile double *y, double **rows, int m, int n) {
  for (int i = 0; i < m; i++) {
    double sum = 0;
    for (int j = 0; j < n; j++)
      sum += rows[i][j];
    y[i] = sum;
  }
}

// REPORT-LABEL: @scatter_sums:
// REPORT-NOT: rewrites:
// REPORT: not jam=8: accesses may overlap, and their address range is unknown
void scatter_sums(double *y, double **rows, int m, int n) {
  for (int i = 0; i < m; i++) {
    double sum = 0;
    for (int j = 0; j < n; j++)
      sum += rows[i][j];
    y[(long)sum] = sum;
  }
}

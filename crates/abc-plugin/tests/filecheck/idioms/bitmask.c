// RUN: clang recipe=bitmask
void consume(long index);

// CHECK-LABEL: add_sparse_column:
// CHECK: pmovmskb
// CHECK: {{bsf|tzcnt}}
// CHECK: .Lfunc_end
void add_sparse_column(const int *flags, double *out, long count) {
  for (long i = 0; i < count; i++)
    if (flags[i])
      out[i] = out[i] / 3 + out[0];
}

// The run length changes by a constant in idle iterations.
// CHECK-LABEL: encode_runs:
// CHECK: {{bsf|tzcnt}}
// CHECK: .Lfunc_end
int *encode_runs(const short *values, int *out, long count) {
  int run = 0;
  for (long i = 0; i < count; i++) {
    if (values[i] == 0) {
      run++;
      continue;
    }
    *out++ = run << 16 | values[i];
    run = 0;
  }
  return out;
}

// The call may write the table, so the mask is computed again after it.
// CHECK-LABEL: visit_buckets:
// CHECK: {{bsf|tzcnt}}
// CHECK: .Lfunc_end
void visit_buckets(void **table, long count) {
  for (long i = 0; i < count; i++)
    if (table[i])
      consume(i);
}

// CHECK-LABEL: read_volatile_flags:
// CHECK-NOT: {{bsf|tzcnt}}
// CHECK: .Lfunc_end
void read_volatile_flags(volatile char *flags, long count) {
  for (long i = 0; i < count; i++)
    if (flags[i])
      consume(i);
}

// The test depends on a variable that active iterations change.
// CHECK-LABEL: report_changes:
// CHECK-NOT: {{bsf|tzcnt}}
// CHECK: .Lfunc_end
void report_changes(const int *values, long count) {
  int limit = 0;
  for (long i = 0; i < count; i++)
    if (values[i] > limit) {
      limit += 2;
      consume(i);
    }
}

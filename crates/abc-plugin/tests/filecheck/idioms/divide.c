// RUN: clang recipe=divide
// RUN: clang recipe=divide -g
// RUN: clang recipe=divide=wrap prefix=WRAP
// RUN: clang recipe=divide output=report prefix=REPORT

// The copy of the loop is vectorized, and the original remains for the divisors below 2.
// CHECK-LABEL: quantize:
// CHECK-DAG: pmuludq
// CHECK-DAG: idivl
// CHECK: .Lfunc_end
void quantize(int *values, int count, int step) {
  for (int index = 0; index < count; index++)
    values[index] /= step;
}

// The store may change the divisor, so the reciprocal is cached.
// CHECK-LABEL: count_buckets:
// CHECK-DAG: mulq
// CHECK-DAG: divl
// CHECK: .Lfunc_end
void count_buckets(unsigned *sizes, const unsigned *bucket_count, const unsigned *hashes,
                   int count) {
  for (int index = 0; index < count; index++)
    sizes[hashes[index] % *bucket_count]++;
}

// WRAP-LABEL: sum_ring:
// WRAP-NOT: mul
// WRAP: cmov
// WRAP-NOT: mul
// WRAP: .Lfunc_end
int sum_ring(const int *ring, unsigned size, unsigned position, int count) {
  int sum = 0;
  for (; count > 0; count--, position = (position + 1) % size)
    sum += ring[position];
  return sum;
}

// REPORT-LABEL: @sum_ring:
// REPORT-NEXT: rewrites: divide
// REPORT-LABEL: @divide_elements:
// REPORT-NOT: rewrites
void divide_elements(int *values, const int *divisors, int count) {
  for (int index = 0; index < count; index++)
    values[index] /= divisors[index];
}

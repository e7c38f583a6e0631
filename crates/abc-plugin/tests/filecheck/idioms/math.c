// RUN: clang recipe=math
// RUN: clang recipe=math -fno-builtin prefix=NO-BUILTIN

#include <errno.h>
#include <math.h>

// NO-BUILTIN: {{call|jmp}}{{.*}} floor
// NO-BUILTIN: {{call|jmp}}{{.*}} lrint

// A conversion to an integer would raise `inexact`.
// CHECK-LABEL: round_down:
// CHECK-NOT: {{floor|cvt}}
// CHECK: .Lfunc_end
double round_down(double value) { return floor(value); }

// CHECK-LABEL: convert_nearest:
// CHECK: cvtsd2si
double convert_nearest(double value) { return lrint(value); }

// CHECK-LABEL: quantize:
// CHECK-NOT: rintf
// CHECK: addps
// CHECK-NOT: rintf
// CHECK: .Lfunc_end
void quantize(float *values, int count) {
  for (int index = 0; index < count; index++)
    values[index] = rintf(values[index]);
}

// The call remains for the numbers that are not normal.
// CHECK-LABEL: scale:
// CHECK-DAG: shlq $52
// CHECK-DAG: ldexp
// CHECK: .Lfunc_end
double scale(double value, int exponent) { return ldexp(value, exponent); }

// CHECK-LABEL: take_roots:
// CHECK-DAG: sqrtpd
// CHECK-DAG: sqrt@PLT
// CHECK: .Lfunc_end
void take_roots(double *values, int count) {
  for (int index = 0; index < count; index++)
    values[index] = sqrt(values[index]);
}

// The loop reads `errno`, so its update cannot be delayed.
// CHECK-LABEL: record_errors:
// CHECK-NOT: sqrtpd
// CHECK: .Lfunc_end
void record_errors(double *restrict values, double *restrict errors, int count) {
  for (int index = 0; index < count; index++) {
    values[index] = sqrt(values[index]);
    errors[index] = errno;
  }
}

// CHECK-LABEL: round_quietly:
// CHECK: nearbyint
double round_quietly(double value) { return nearbyint(value); }

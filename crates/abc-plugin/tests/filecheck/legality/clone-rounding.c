// RUN: clang recipe=clone -fno-math-errno
// RUN: clang recipe=clone -msse4.1 prefix=SSE41

// With SSE4.1, LLVM adds almost 0.5 and truncates, which is wrong in a directed rounding mode.
// CHECK-LABEL: round_value.abc_base:
// CHECK: round@PLT
// CHECK-LABEL: round_value:
// CHECK-NOT: roundsd
// CHECK: retq
// SSE41-LABEL: round_value.abc_base:
// SSE41: roundsd
// SSE41-LABEL: round_value:
// SSE41: vroundsd
double round_value(double x) { return __builtin_round(x); }

// With SSE4.1, LLVM truncates, which is wrong if `x` is out of range.
// CHECK-LABEL: {{^}}is_integer:
// CHECK-NOT: roundsd
// CHECK: {{vcvttpd2dq|vcvttsd2si}}
int is_integer(double x) { return (double)(int)x == x; }

// CHECK-LABEL: {{^}}reduce_value:
// CHECK-NOT: roundsd
// CHECK: fmod
double reduce_value(double x) { return __builtin_fmod(x, 2); }

// The baseline calls this definition.
// CHECK-NOT: round_up.abc_base
double ceil(double x) { return x + 1; }
double round_up(double x) { return __builtin_ceil(x); }

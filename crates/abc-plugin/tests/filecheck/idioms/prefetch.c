// RUN: clang recipe=prefetch=32
// RUN: clang recipe=prefetch=32 output=report prefix=REPORT
#include <stddef.h>

// The look-ahead load is clamped to the last index of a page.
// CHECK-LABEL: gather:
// CHECK: $4092
// CHECK: prefetcht0
// CHECK: .Lfunc_end
long gather(const long *values, const int *indexes, size_t count) {
  long sum = 0;
  for (size_t index = 0; index < count; index++)
    sum += values[indexes[index]];
  return sum;
}

struct object {
  long key, value;
};

// Two fields of one object share a prefetch.
// CHECK-LABEL: find_value:
// CHECK: prefetcht0
// CHECK-NOT: prefetcht0
// CHECK: .Lfunc_end
long find_value(struct object **objects, long key) {
  for (;; objects++)
    if ((*objects)->key + (*objects)->value == key)
      return (*objects)->value;
}

// CHECK-LABEL: translate_bytes:
// CHECK-NOT: prefetcht0
// CHECK: .Lfunc_end
void translate_bytes(unsigned char *bytes, const unsigned char *table, size_t count) {
  for (size_t index = 0; index < count; index++)
    bytes[index] = table[bytes[index]];
}

// CHECK-LABEL: gather_volatile:
// CHECK-NOT: prefetcht0
// CHECK: .Lfunc_end
long gather_volatile(const long *values, const volatile int *indexes, size_t count) {
  long sum = 0;
  for (size_t index = 0; index < count; index++)
    sum += values[indexes[index]];
  return sum;
}

// REPORT-LABEL: @gather_few:
// REPORT: not prefetch=32: the loop runs at most 64 iterations
long gather_few(const long *values, const int *indexes) {
  long sum = 0;
  for (size_t index = 0; index < 64; index++)
    sum = (sum * 31 ^ sum >> 7) + values[indexes[index]];
  return sum;
}

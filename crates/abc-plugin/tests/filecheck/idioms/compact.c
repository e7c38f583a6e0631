// RUN: clang recipe=compact -fno-unroll-loops
// RUN: clang recipe=compact output=report prefix=REPORT

// The store's address is selected, since `out[length]` may not be writable.
// CHECK-LABEL: copy_positive:
// CHECK: Loop Header
// CHECK-NOT: {{^[[:space:]]j}}
// CHECK: cmov{{[a-z]+}}q {{%[a-z0-9]+}}, [[ADDRESS:%[a-z0-9]+]]
// CHECK-NOT: {{^[[:space:]]j}}
// CHECK: movl {{%[a-z0-9]+}}, ([[ADDRESS]])
// REPORT-LABEL: @copy_positive:
// REPORT-NEXT: rewrites: compact
long copy_positive(int *out, const int *in, long count) {
  long length = 0;
  for (long i = 0; i < count; i++)
    if (in[i] > 0)
      out[length++] = in[i];
  return length;
}

// REPORT-LABEL: @remove_blanks:
// REPORT-NEXT: rewrites: compact
char *remove_blanks(char *text) {
  char *out = text, c;
  while ((c = *text++))
    if (c != ' ' && c != '\t')
      *out++ = c;
  return out;
}

struct vector {
  int *end, *capacity;
};
void grow_and_push(struct vector *vector, int value);

// The call stays behind a branch.
// REPORT-LABEL: @push_positive:
// REPORT-NEXT: rewrites: compact
void push_positive(struct vector *vector, const int *in, long count) {
  for (long i = 0; i < count; i++)
    if (in[i] > 0) {
      if (vector->end != vector->capacity)
        *vector->end++ = in[i];
      else
        grow_and_push(vector, in[i]);
    }
}

// REPORT-LABEL: @copy_to_volatile:
// REPORT-NOT: rewrites
// REPORT: not compact: a conditional operation may trap, or is volatile or atomic
void copy_to_volatile(volatile int *out, const int *in, long count) {
  for (long i = 0; i < count; i++)
    if (in[i] > 0)
      *out++ = in[i];
}

// A conditional store that does not append.
// REPORT-LABEL: @overwrite_positive:
// REPORT-NOT: rewrites
void overwrite_positive(int *out, const int *in, long count) {
  for (long i = 0; i < count; i++)
    if (in[i] > 0)
      out[i] = in[i];
}

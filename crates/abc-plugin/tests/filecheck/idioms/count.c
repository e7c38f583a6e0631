// RUN: clang recipe=count
// RUN: clang recipe=skip=reassociate,count prefix=CASES
// RUN: clang recipe=count output=report prefix=REPORT

// CHECK-LABEL: count_newlines:
// CHECK: pcmpeqb
// CHECK: psadbw
// REPORT-LABEL: @count_newlines:
// REPORT-NEXT: rewrites: count
long count_newlines(const char *text, long length) {
  long count = 0;
  for (long i = 0; i < length; i++)
    count += text[i] == '\n';
  return count;
}

// REPORT-LABEL: @count_in_memory:
// REPORT-NEXT: rewrites: count
void count_in_memory(int *count, const char *text, long length) {
  for (long i = 0; i < length; i++)
    if (text[i] < 0)
      ++*count;
}

// REPORT-LABEL: @count_short_circuit:
// REPORT-NEXT: rewrites: count
int count_short_circuit(const int *a, const int *b, int length) {
  int count = 0;
  for (int i = 0; i < length; i++)
    if (a[i] > 0 && b[i] > 0)
      count++;
  return count;
}

// LLVM already uses lanes of the right width.
// REPORT-LABEL: @count_same_width:
// REPORT-NOT: rewrites
int count_same_width(const int *values, int length) {
  int count = 0;
  for (int i = 0; i < length; i++)
    count += values[i] > 0;
  return count;
}

// REPORT-LABEL: @count_until_null:
// REPORT-NOT: rewrites
// REPORT: not count: the trip count is not known before the loop
long count_until_null(const char *text) {
  long count = 0;
  for (; *text; text++)
    count += *text == '\n';
  return count;
}

// Two cases of the `switch` lead to one increment, whose matches must be added once.
// CASES-LABEL: count_cases:
// CASES: psadbw
// CASES-NOT: {{leaq .*,2\)}}
// CASES: .Lfunc_end
unsigned long count_cases(const int *a, int length) {
  unsigned long count = 0;
  for (int i = 0; i < length; i++) {
    if (a[i] == -1)
      break;
    count += a[i] == 1 || a[i] == 5 || a[i] == 100;
  }
  return count;
}

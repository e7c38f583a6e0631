// RUN: clang recipe=scan
// RUN: clang recipe=scan -g
// RUN: clang recipe=scan -mavx2 prefix=AVX2
// RUN: clang recipe=scan=sparse prefix=SPARSE
// RUN: clang recipe=scan output=report prefix=REPORT
#include <stddef.h>

// The vector load is guarded by its offset in the page.
// CHECK-LABEL: find_delimiter:
// CHECK-DAG: $4095
// CHECK-DAG: pcmpeqb
// CHECK-DAG: pmovmskb
// CHECK: .Lfunc_end
size_t find_delimiter(const char *text, size_t size, int delimiter) {
  size_t index = 0;
  while (index < size && text[index] != delimiter && text[index] != '\n')
    index++;
  return index;
}

// A backward scan takes the highest lane.
// CHECK-LABEL: find_last_mismatch:
// CHECK-DAG: pcmpeqd
// CHECK-DAG: bsr
// CHECK: .Lfunc_end
long find_last_mismatch(const int *left, const int *right, long index) {
  while (index >= 0 && left[index] == right[index])
    index--;
  return index;
}

static const char is_special[256] = {[0] = 1,   ['!'] = 1, ['&'] = 1, ['*'] = 1,
                                     ['<'] = 1, ['['] = 1, ['_'] = 1};

// CHECK-LABEL: skip_plain_text:
// CHECK: pmovmskb
// CHECK: .Lfunc_end
// AVX2-LABEL: skip_plain_text:
// AVX2: vpshufb {{.*}}%ymm
// AVX2: .Lfunc_end
const unsigned char *skip_plain_text(const unsigned char *text) {
  while (!is_special[*text])
    text++;
  return text;
}

// The four tests become one vector test, which needs no lane mask.
// CHECK-LABEL: find_unrolled:
// CHECK-NOT: $4369
// CHECK: pcmpeqb
// CHECK-NOT: $4369
// CHECK: .Lfunc_end
const char *find_unrolled(const char *text, long count, char key) {
  for (; count > 0; count--, text += 4) {
    if (text[0] == key)
      return text;
    if (text[1] == key)
      return text + 1;
    if (text[2] == key)
      return text + 2;
    if (text[3] == key)
      return text + 3;
  }
  return NULL;
}

// CHECK-LABEL: copy_until_quote:
// CHECK-DAG: pmovmskb
// CHECK-DAG: memmove
// CHECK: .Lfunc_end
char *copy_until_quote(char *output, const char *text) {
  while (*text != '"')
    *output++ = *text++;
  return output;
}

void visit(size_t index);

// CHECK-LABEL: visit_nonzero:
// CHECK-NOT: pmovmskb
// CHECK: .Lfunc_end
// SPARSE-LABEL: visit_nonzero:
// SPARSE: pmovmskb
// SPARSE: .Lfunc_end
void visit_nonzero(const char *flags, size_t count) {
  for (size_t index = 0; index < count; index++)
    if (flags[index])
      visit(index);
}

// CHECK-LABEL: find_volatile:
// CHECK-NOT: pmovmskb
// CHECK: .Lfunc_end
const volatile char *find_volatile(const volatile char *text) {
  while (*text != ',')
    text++;
  return text;
}

// REPORT-LABEL: @skip_mutable_class:
// REPORT-NOT: rewrites
// REPORT: not scan: the condition reads a table that is not a constant of this module
const unsigned char *skip_mutable_class(const unsigned char *text, const char *table) {
  while (table[*text])
    text++;
  return text;
}

// REPORT-LABEL: @hash_word:
// REPORT-NOT: rewrites
// REPORT: not scan: a variable accumulates a value that is not constant
unsigned hash_word(const char *text) {
  unsigned hash = 0;
  while (*text != ' ')
    hash = hash * 31 + *text++;
  return hash;
}

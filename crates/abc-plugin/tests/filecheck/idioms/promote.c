// RUN: clang recipe=promote output=report
// RUN: clang recipe=promote prefix=IR -emit-llvm
#include <stddef.h>

typedef struct {
  char *data;
  size_t position, count;
  unsigned mask;
} Buffer;
void flush(Buffer *);

// One range check precedes the loop, which is then vectorized and stores `position` once.
// CHECK-LABEL: @append:
// CHECK-NEXT: rewrites: promote
// IR-LABEL: define{{.*}} @append(
// IR: store <16 x i8>
void append(Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++)
    buffer->data[buffer->position++] = input[i] ^ buffer->mask;
}

// The call is a side exit, and the next iteration returns to the fast loop.
// CHECK-LABEL: @append_and_flush:
// CHECK-NEXT: rewrites: promote
// IR-LABEL: define{{.*}} @append_and_flush(
// IR: call void @flush(
void append_and_flush(Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (buffer->position == buffer->count)
      flush(buffer);
    buffer->data[buffer->position++] = input[i];
  }
}

// `buffer` may be null if no byte is odd, so nothing loads from it before the loop.
// CHECK-LABEL: @append_odd:
// CHECK-NEXT: rewrites: promote
// IR-LABEL: define{{.*}} @append_odd(
// IR-NOT: load {{ptr|i64}}
// IR: load i8
void append_odd(Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (input[i] & 1)
      buffer->data[buffer->position++] = input[i];
}

// CHECK-LABEL: @flush_usually:
// CHECK-NOT: rewrites:
// CHECK: not promote: most iterations make a call
void flush_usually(Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++) {
    buffer->data[buffer->position++] = input[i];
    if (__builtin_expect(input[i], 1))
      flush(buffer);
  }
}

// CHECK-LABEL: @append_volatile:
// CHECK-NOT: rewrites:
void append_volatile(volatile Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++)
    buffer->data[buffer->position++] = input[i];
}

// Another thread may write the fields before each acquire.
// CHECK-LABEL: @append_synchronized:
// CHECK-NOT: rewrites:
void append_synchronized(Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++)
    buffer->data[buffer->position++] = __atomic_load_n(input + i, __ATOMIC_ACQUIRE);
}

// Each store would need its own check, to save one load.
// CHECK-LABEL: @count_keys:
// CHECK-NOT: rewrites:
// CHECK: not promote: the alias checks would cost more than the loads
void count_keys(int *counts, const int *keys, const int *key_count) {
  for (int i = 0; i < *key_count; i++)
    counts[keys[i]]++;
}

// The conditional block continues only through the call, so it is not in the fast loop's cycle.
// Its deferred store must precede the branch to the `return`.
// CHECK-LABEL: @append_and_pad:
// CHECK-NEXT: rewrites: promote
// IR-LABEL: define{{.*}} @append_and_pad(
// IR: [[PADDED:%[0-9]+]] = add i64 %{{[0-9]+}}, 3
// IR-NOT: br
// IR: store i64 [[PADDED]]
// IR-NEXT: br i1
void append_and_pad(Buffer *buffer, const char *input, long count) {
  for (long i = 0; i < count; i++) {
    buffer->data[buffer->position++] = input[i];
    if (__builtin_expect(input[i] == '\n', 0)) {
      buffer->position += 2;
      if (i > 8)
        return;
      flush(buffer);
    }
  }
}

// A signal handler may write the fields before it sets the flag.
// CHECK-LABEL: @append_when_ready:
// CHECK-NOT: rewrites:
volatile int is_ready;
void append_when_ready(Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++) {
    while (!is_ready) {
    }
    buffer->data[buffer->position++] = input[i];
  }
}

// CHECK-LABEL: @append_with_checkpoint:
// CHECK-NOT: rewrites:
// CHECK: not promote: the loop cannot be duplicated
__attribute__((returns_twice)) int save_checkpoint(void);
void append_with_checkpoint(Buffer *buffer, const char *input, size_t count) {
  for (size_t i = 0; i < count; i++) {
    buffer->data[buffer->position++] = input[i];
    if (__builtin_expect(!input[i], 0))
      save_checkpoint();
  }
}

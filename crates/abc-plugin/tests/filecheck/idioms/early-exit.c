// RUN: clang recipe=early-exit output=report
// RUN: clang recipe=early-exit prefix=IR -emit-llvm
typedef struct {
  int size, capacity, call_count, *data;
} Stack;
void report(int);

#define REPORT_FOUR(value) report(value), report(value + 1), report(value + 2), report(value + 3)
#define RUN_SLOW_PATH(value)                                                                       \
  REPORT_FOUR(value), REPORT_FOUR(value * 3), REPORT_FOUR(value * 5), REPORT_FOUR(value * 7),      \
      REPORT_FOUR(value * 9)
#define PUSH_BODY                                                                                  \
  if (stack->size < stack->capacity)                                                               \
    return stack->data[stack->size++] = value;                                                     \
  return RUN_SLOW_PATH(value), -1;

int push(Stack *stack, int value) { PUSH_BODY }
__attribute__((weak)) int push_weak(Stack *stack, int value) { PUSH_BODY }
int push_counted(Stack *stack, int value) {
  stack->call_count++;
  PUSH_BODY
}

// The fast path's stores are inline, and the call remains for a full stack.
// CHECK-LABEL: @call_push:
// CHECK-NEXT: rewrites: early-exit
// IR-LABEL: define{{.*}} @call_push(
// IR: icmp slt
// IR-DAG: store i32 7,
// IR-DAG: call i32 @push(
int call_push(Stack *stack) { return push(stack, 7) + 1; }

// The call would repeat the increment.
// CHECK-LABEL: @call_push_counted:
// CHECK-NOT: rewrites:
// IR-LABEL: define{{.*}} @call_push_counted(
int call_push_counted(Stack *stack) { return push_counted(stack, 7) + 1; }

// CHECK-LABEL: @call_push_weak:
// CHECK-NOT: rewrites:
// CHECK: not early-exit: another definition may replace the callee
int call_push_weak(Stack *stack) { return push_weak(stack, 7) + 1; }

// CHECK-LABEL: @call_push_last:
// CHECK-NOT: rewrites:
// CHECK: not early-exit: a tail call must stay one, to use no stack
int call_push_last(Stack *stack) { return push(stack, 7); }

// RUN: clang recipe=thread-switch
// RUN: clang recipe=thread-switch -fno-jump-tables prefix=NO-TABLES

// NO-TABLES-NOT: abc.jump_table

void emit(unsigned value);

// Each case has its own jump, and a byte needs no range check.
// CHECK-LABEL: interpret:
// CHECK-NOT: cmp
// CHECK-COUNT-5: jmpq *%
// CHECK-NOT: cmp
// CHECK: .Lfunc_end
unsigned interpret(const unsigned char *code, unsigned value) {
  for (;;)
    switch (*code++) {
    case 0:
      value += *code++;
      break;
    case 1:
      value *= 3;
      break;
    case 2:
      value ^= value >> 3;
      break;
    case 3:
      emit(value);
      break;
    case 4:
      value = -value;
      break;
    default:
      return value;
    }
}

// Only the entry's state is unknown, so the other transitions are direct branches.
// CHECK-LABEL: run_states:
// CHECK: jmpq *%
// CHECK-NOT: jmpq *%
// CHECK: .Lfunc_end
void run_states(const unsigned *input, const unsigned *end, int state) {
  for (; input != end; input++)
    switch (state) {
    case 0:
      emit(*input);
      state = 2;
      break;
    case 1:
      emit(*input + 1);
      state = 4;
      break;
    case 2:
      emit(*input * 3);
      state = 3;
      break;
    case 3:
      emit(*input >> 2);
      state = 1;
      break;
    case 4:
      emit(-*input);
      state = 0;
      break;
    default:
      return;
    }
}

// The table would be too large.
// CHECK-LABEL: sparse:
// CHECK-NOT: abc.jump_table
// CHECK: .Lfunc_end
void sparse(const int *input) {
  for (;; input++)
    switch (*input) {
    case 1:
      emit(input[1]);
      break;
    case 1000:
      emit(input[2] + 1);
      break;
    case 50000:
      emit(input[3] * 3);
      break;
    case 900000:
      emit(input[4] >> 2);
      break;
    default:
      return;
    }
}

// RUN: clang recipe=copy=2 prefix=CHECK,TWO -emit-llvm
// RUN: clang recipe=copy=4 prefix=CHECK,FOUR -emit-llvm
// RUN: clang recipe=copy=2 prefix=AVX -emit-llvm -mavx2
// RUN: clang recipe=copy=2 output=report prefix=NO-BUILTIN -fno-builtin

typedef __SIZE_TYPE__ size_t;

// The loads precede the stores, since the ranges may overlap.
// NO-BUILTIN: not copy=2: -fno-builtin or -ffreestanding applies to the call
// AVX: load <64 x i8>
// CHECK-LABEL: @move_bytes(
// TWO-COUNT-2: load <16 x i8>
// FOUR-COUNT-4: load <16 x i8>
// CHECK-NEXT: store <16 x i8>
// TWO-COUNT-2: load i64
// CHECK: load i32
// CHECK: load i8
// CHECK: call void @llvm.memmove
void move_bytes(char *out, const char *in, size_t count) { __builtin_memmove(out, in, count); }

// No move is narrower than an element.
// CHECK-LABEL: @copy_doubles(
// CHECK: load i64
// CHECK-NOT: load {{i32|i8}}
// CHECK: call void @llvm.memcpy
void copy_doubles(double *restrict out, const double *in, int count) {
  for (int index = 0; index < count; index++)
    out[index] = in[index];
}

// CHECK-LABEL: @fill_bytes(
// CHECK: store <16 x i8>
// CHECK: mul {{.*}} 16843009
// CHECK: call void @llvm.memset
void fill_bytes(char *out, int byte, size_t count) { __builtin_memset(out, byte, count); }

// CHECK-LABEL: @copy_constant_length(
// CHECK-NEXT: call void @llvm.memcpy
void copy_constant_length(char *out, const char *in) { __builtin_memcpy(out, in, 40); }

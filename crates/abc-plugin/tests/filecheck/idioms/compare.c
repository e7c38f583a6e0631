// RUN: clang recipe=compare=1 prefix=CHECK,BYTE -emit-llvm
// RUN: clang recipe=compare=16 prefix=CHECK,VECTOR -emit-llvm
// RUN: clang recipe=compare=16 output=report prefix=NO-BUILTIN -fno-builtin-strcmp
// RUN: clang recipe=compare=16 output=report prefix=NO-BUILTIN -ffreestanding
// RUN: clang recipe=compare=16 output=report prefix=MUSL --target=x86_64-linux-musl
// RUN: clang recipe=compare=16 output=report prefix=DEFINED -DDEFINES_STRCMP

typedef __SIZE_TYPE__ size_t;
int strcmp(const char *, const char *);
int memcmp(const void *, const void *, size_t);
size_t strlen(const char *);

// NO-BUILTIN: not compare=16: -fno-builtin or -ffreestanding applies to the call
// MUSL: not compare=16: the target's C library is not glibc
// DEFINED: not compare=16: the program defines this library function itself
#ifdef DEFINES_STRCMP
__attribute__((weak)) int strcmp(const char *left, const char *right) { return *left != *right; }
#endif

// CHECK-LABEL: @compare_strings(
// BYTE: load i8
// BYTE: load i8
// VECTOR: and i64 {{.*}} 4095
// VECTOR: load <16 x i8>
// VECTOR: freeze
// CHECK-DAG: sub {{.*}}i32
// CHECK-DAG: call i32 @strcmp
int compare_strings(const char *left, const char *right) { return strcmp(left, right); }

// Nothing is read if the length is 0.
// CHECK-LABEL: @compare_memory(
// CHECK-NOT: load
// CHECK: icmp eq i64 %2, 0
// BYTE: load i8
// VECTOR: load <16 x i8>
// CHECK: call i32 @memcmp
int compare_memory(const void *left, const void *right, size_t length) {
  return memcmp(left, right, length);
}

// The code generator expands this call.
// CHECK-LABEL: @compare_constant_length(
// CHECK-NEXT: call i32 @memcmp
int compare_constant_length(const void *left, const void *right) { return memcmp(left, right, 12); }

// CHECK-LABEL: @measure_string(
// BYTE-NEXT: call i64 @strlen
// VECTOR: load <16 x i8>
// VECTOR: call {{.*}} @llvm.cttz
size_t measure_string(const char *text) { return strlen(text); }

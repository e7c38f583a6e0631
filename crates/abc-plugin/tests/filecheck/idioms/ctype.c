// RUN: clang recipe=ctype -emit-llvm
// RUN: clang recipe=ctype output=report prefix=NO-BUILTIN -fno-builtin

int isalpha(int), tolower(int);
const unsigned short **__ctype_b_loc(void) __attribute__((const));

// The call remains for a definition that is not glibc's.
// NO-BUILTIN: not ctype: -fno-builtin or -ffreestanding applies to the call
// CHECK: @gnu_get_libc_version = extern_weak
// CHECK-LABEL: @classify(
// CHECK-DAG: call ptr @__ctype_b_loc()
// CHECK-DAG: @"\01isalpha"{{.*}}@gnu_get_libc_version
// CHECK-DAG: and i16 {{.*}}, 1024
// CHECK-DAG: call i32 @isalpha
int classify(int character) { return isalpha(character); }

// A value outside the table is not looked up.
// CHECK-LABEL: @convert(
// CHECK-DAG: call ptr @__ctype_tolower_loc()
// CHECK-DAG: icmp ult i32 {{.*}}, 384
// CHECK-DAG: call i32 @tolower
int convert(int character) { return tolower(character); }

// The accessor is called before the loop.
// CHECK-LABEL: @count_letters(
// CHECK-NOT: phi
// CHECK: call ptr @__ctype_b_loc()
int count_letters(const volatile char *text) {
  int count = 0;
  do
    if (*text > ' ')
      count += (*__ctype_b_loc())[*text] & 0x400;
  while (*text++);
  return count;
}

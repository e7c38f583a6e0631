// RUN: clang recipe=stdio -emit-llvm
// RUN: clang recipe=stdio output=report prefix=PROTOTYPE

typedef __SIZE_TYPE__ size_t;
typedef struct File FILE;
int getc(FILE *), putchar(int);
size_t fwrite(const void *, size_t, size_t, FILE *);

// CHECK-DAG: @__libc_single_threaded = extern_weak
// CHECK-LABEL: @read_byte(
// CHECK: @"\01getc"{{.*}}@gnu_get_libc_version
// CHECK: load i8, ptr @__libc_single_threaded
// CHECK: [[FILE:%[0-9]+]] = {{.*}}call ptr asm "", "=r,0"(ptr %0)
// CHECK: getelementptr i8, ptr [[FILE]], i64 8
// CHECK: getelementptr i8, ptr [[FILE]], i64 16
// CHECK: icmp ult ptr
// CHECK: call i32 @getc
int read_byte(FILE *file) { return getc(file); }

// CHECK-LABEL: @write_byte(
// CHECK: load ptr, ptr @stdout
// CHECK: store i8
// CHECK: call i32 @putchar
int write_byte(int byte) { return putchar(byte); }

// The stream must be byte-oriented, and not line-buffered.
// CHECK-LABEL: @write_word(
// CHECK: getelementptr i8, ptr {{%[0-9]+}}, i64 192
// CHECK: and i32 {{.*}}, 512
// CHECK: store i32
// CHECK: call i64 @fwrite
size_t write_word(const int *word, FILE *file) { return fwrite(word, sizeof *word, 1, file); }

// CHECK-LABEL: @write_page(
// CHECK-NEXT: call i64 @fwrite
size_t write_page(const char *page, FILE *file) { return fwrite(page, 1, 4096, file); }

// PROTOTYPE: not stdio: the function's prototype differs from the C library's
long feof(long);
long call_other_function(long argument) { return feof(argument); }

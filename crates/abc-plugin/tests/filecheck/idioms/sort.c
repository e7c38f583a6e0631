// RUN: clang recipe=sort=select -emit-llvm -mavx2
// RUN: clang recipe=sort=select output=report prefix=REPORT
// RUN: clang recipe=sort=select prefix=QUIET -mavx2

typedef __SIZE_TYPE__ size_t;
typedef int Comparator(const void *, const void *);
void qsort(void *, size_t, size_t, Comparator *);
void *bsearch(const void *, const void *, size_t, size_t, Comparator *);
Comparator compare_externally;

static int compare_integers(const void *left, const void *right) {
  return (*(const int *)left > *(const int *)right) - (*(const int *)left < *(const int *)right);
}

// CHECK-LABEL: @sort_integers(
// CHECK-NEXT: call void @sort_integers.abc_support.qsort(
void sort_integers(int *values, size_t count) { qsort(values, count, 4, compare_integers); }

// CHECK-LABEL: @find_record(
// CHECK-NEXT: call ptr @find_record.abc_support.bsearch(
void *find_record(const void *key, const void *records, size_t count) {
  return bsearch(key, records, count, 40, compare_externally);
}

// CHECK-LABEL: @sort_either_way(
// CHECK-DAG: @sort_either_way.abc_support.qsort
// CHECK-DAG: select i1
void sort_either_way(void *records, size_t count, int is_external) {
  qsort(records, count, 40, is_external ? compare_externally : compare_integers);
}

static int compare_doubles(const void *left, const void *right) {
  double first = *(const double *)left, second = *(const double *)right;
  return first < second ? -1 : first > second;
}

// Two merged comparisons must not become `vcmpltsd`, which signals on NaN.
// QUIET: {{^}}find_double.abc_support.bsearch:
// QUIET-NOT: vcmp
// QUIET: vucomisd
// QUIET-NOT: vcmp
void *find_double(const double *key, const double *values, size_t count) {
  return bsearch(key, values, count, 8, compare_doubles);
}

// REPORT: not sort=select: the element size is not a constant
void sort_any_size(void *values, size_t count, size_t size) {
  qsort(values, count, size, compare_integers);
}

// REPORT: not sort=select: the comparator is not known at compile time
void sort_in_any_order(int *values, size_t count, Comparator *compare) {
  qsort(values, count, 4, compare);
}

// CHECK-LABEL: define internal void @sort_integers.abc_support.qsort(
// CHECK: @"\01qsort"{{.*}}@gnu_get_libc_version
// CHECK: call void @qsort(

// CHECK: define internal {{.*}}void @sort_integers.abc_support.merge({{.*}} [[SUPPORT:#[0-9]+]] {
// CHECK-NOT: call {{.*}}@compare_integers
// CHECK: icmp sgt i32
// CHECK: select {{.*}} !unpredictable

// CHECK: define internal ptr @find_record.abc_support.bsearch(
// CHECK: call i32 @compare_externally(

// CHECK: attributes [[SUPPORT]] = { {{.*}}uwtable "abc-support"{{.*}}+avx2

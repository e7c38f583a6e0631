; `annotate("abc-off")` covers a function, its OpenMP regions, and the callers that inline it.
;
; RUN: opt recipe=clone output=report

target triple = "x86_64-pc-linux-gnu"

@off = private constant [8 x i8] c"abc-off\00", section "llvm.metadata"
@other = private constant [6 x i8] c"other\00", section "llvm.metadata"
@llvm.global.annotations = appending global [2 x { ptr, ptr, ptr, i32, ptr }] [
  { ptr, ptr, ptr, i32, ptr } { ptr @opted_out, ptr @off, ptr null, i32 0, ptr null },
  { ptr, ptr, ptr, i32, ptr } { ptr @has_other_annotation, ptr @other, ptr null, i32 0, ptr null }
], section "llvm.metadata"

declare void @fork_threads(ptr)

; CHECK-NOT: @
define void @opted_out() {
  call void @fork_threads(ptr @opted_out.omp_outlined)
  ret void
}

define internal void @opted_out.omp_outlined() {
  ret void
}

define void @caller() {
  call void @opted_out()
  ret void
}

; CHECK: @has_other_annotation: applied=[clone]
; CHECK-NOT: @
define void @has_other_annotation() {
  ret void
}

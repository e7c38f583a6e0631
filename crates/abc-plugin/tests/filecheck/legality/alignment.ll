; A function with a middle-stage action assumes no alignment that its baseline code does not check.
;
; RUN: opt recipe=skip=slp prefix=CHECK,LOWERED
; RUN: opt recipe=sched=off prefix=CHECK,DECLARED

target triple = "x86_64-pc-linux-gnu"

@aligned_global = global i64 0, align 32

; CHECK-LABEL: define {{.*}}@scalar_access(
; LOWERED-SAME: align 8
; LOWERED: load i64, ptr %p, align 8
; DECLARED: load i64, ptr %p, align 32
define i64 @scalar_access(ptr align 32 %p) {
  %value = load i64, ptr %p, align 32
  ret i64 %value
}

; The baseline's `movaps` checks 16 bytes.
; CHECK-LABEL: define {{.*}}@vector_access(
; LOWERED: store <4 x double> zeroinitializer, ptr %p, align 16
; DECLARED: store <4 x double> zeroinitializer, ptr %p, align 32
define void @vector_access(ptr %p) {
  store <4 x double> zeroinitializer, ptr %p, align 32
  ret void
}

; CHECK-LABEL: define {{.*}}@assumed_alignment(
; LOWERED-NOT: @llvm.assume
; LOWERED: load i64, ptr %p, align 8
; DECLARED: call void @llvm.assume(
define i64 @assumed_alignment(ptr %p) {
  call void @llvm.assume(i1 true) [ "align"(ptr %p, i64 64) ]
  %value = load i64, ptr %p, align 8
  ret i64 %value
}

; The compiler aligns a global variable itself.
; CHECK-LABEL: define {{.*}}@global_access(
; CHECK: load i64, ptr @aligned_global, align 32
define i64 @global_access() {
  %value = load i64, ptr @aligned_global, align 32
  ret i64 %value
}

; CHECK-LABEL: define {{.*}}@atomic_access(
; CHECK: load atomic i128, ptr %p seq_cst, align 16
define i128 @atomic_access(ptr %p) {
  %value = load atomic i128, ptr %p seq_cst, align 16
  ret i128 %value
}

; Under a plan's profile or LTO, inlining differs from the baseline's. So the float operations whose
; folded result differs from their run-time result are pinned: they always give their run-time result.
;
; RUN: opt ABC_PIN_FLOATS=1 prefix=CHECK,PINNED
; RUN: opt prefix=CHECK,UNPINNED

target triple = "x86_64-pc-linux-gnu"

declare float @sinf(float) nounwind willreturn memory(none)

define internal double @multiply_add(double %a, double %b, double %c) {
  %result = call double @llvm.fmuladd.f64(double %a, double %b, double %c)
  ret double %result
}

define internal float @sine(ptr %address) {
  %x = load float, ptr %address
  %result = call float @sinf(float %x)
  ret float %result
}

; Plain x86-64 rounds the product to 1, and LLVM's constant folder does not.
; CHECK-LABEL: define {{.*}}@inexact_multiply_add(
; PINNED-NEXT: ret double 0.0
; UNPINNED-NEXT: ret double 0x3C90000000000000
define double @inexact_multiply_add() {
  %result = call double @multiply_add(double 0.1, double 10.0, double -1.0)
  ret double %result
}

; CHECK-LABEL: define {{.*}}@inexact_call(
; PINNED: call float @sinf(
; UNPINNED-NEXT: ret float 0x
define float @inexact_call() {
  %address = alloca float
  store float 1.0, ptr %address
  %result = call float @sine(ptr %address)
  ret float %result
}

; This fold is exact, so it is allowed.
; CHECK-LABEL: define {{.*}}@exact_call(
; CHECK-NEXT: ret float 0.0
define float @exact_call() {
  %address = alloca float
  store float 0.0, ptr %address
  %result = call float @sine(ptr %address)
  ret float %result
}

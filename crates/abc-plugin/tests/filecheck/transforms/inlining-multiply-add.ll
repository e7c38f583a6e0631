; Plain x86-64 rounds the product of `llvm.fmuladd`, and LLVM's constant folder does not. Inlining
; makes the operands constant here, and must give the run-time result: 0.1 * 10 - 1 is then 0.
;
; RUN: opt recipe=inline=500

target triple = "x86_64-pc-linux-gnu"

define double @multiply_add(double %a, double %b, double %c) "function-inline-cost"="400" {
  %result = call double @llvm.fmuladd.f64(double %a, double %b, double %c)
  ret double %result
}

; CHECK-LABEL: define {{.*}}@caller(
; CHECK-NEXT: ret double 0.000000e+00
define double @caller(double %unused) {
  %result = call double @multiply_add(double 0.1, double 10.0, double -1.0)
  ret double %result
}

; Peeling a loop could make all operands of a multiply-add constant. The baseline does not peel this
; one, so it may be transformed. No function of such a module gets early actions.
;
; RUN: opt recipe=first=gvn,unroll=4 output=report

target triple = "x86_64-pc-linux-gnu"

; CHECK: module: foldable-floats=true

; CHECK: @starts_from_argument: applied=[unroll=4] rejected=[first=gvn]
define double @starts_from_argument(double %start, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %x = phi double [ %start, %entry ], [ %result, %loop ]
  %result = call double @llvm.fmuladd.f64(double %x, double 0.1, double 0.3)
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret double %result
}

; CHECK: @starts_from_constant: applied=[unroll=4] rejected=[first=gvn]
; CHECK: has-foldable-floats = 1
define double @starts_from_constant(double %start, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %x = phi double [ 0.7, %entry ], [ %result, %loop ]
  %result = call double @llvm.fmuladd.f64(double %x, double 0.1, double 0.3)
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret double %result
}

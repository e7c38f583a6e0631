; For training the predictor, a function counts its executed instructions in its first counter. Two
; counters follow for each branch: not taken, and taken.
;
; RUN: opt ABC_FIRST_COUNTER=10

target triple = "x86_64-pc-linux-gnu"

declare void @unknown()

; CHECK-LABEL: define void @conditional_call(
; CHECK: load i64, ptr getelementptr (i64, ptr @__abc_counters, i64 10)
; CHECK: [[TAKEN:%[0-9]+]] = zext i1 %condition to i64
; CHECK: add i64 11, [[TAKEN]]
; CHECK: call void @unknown()
; CHECK: add i64 {{%[0-9]+}}, 2
define void @conditional_call(i1 %condition) {
  br i1 %condition, label %then, label %exit
then:
  call void @unknown()
  br label %exit
exit:
  ret void
}

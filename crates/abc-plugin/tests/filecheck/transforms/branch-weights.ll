; `weights` gives predicted weights to the branches that have none.
;
; RUN: opt recipe=weights prefix=CHECK,WEIGHTED
; RUN: opt recipe= prefix=CHECK,BASELINE

target triple = "x86_64-pc-linux-gnu"

declare void @unknown()

; CHECK-LABEL: define {{.*}}@unweighted(
; WEIGHTED: br i1 {{.*}}, !prof
; BASELINE-NOT: !prof
define void @unweighted(i1 %condition) {
  br i1 %condition, label %then, label %exit
then:
  call void @unknown()
  br label %exit
exit:
  ret void
}

; LLVM would derive a trip count from weights on this exit.
; CHECK-LABEL: define {{.*}}@countable_loop(
; CHECK-NOT: !prof
define void @countable_loop(i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  call void @unknown()
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

; CHECK-LABEL: define {{.*}}@has_expectation(
; CHECK: br i1 {{.*}}, !prof [[EXPECTED:![0-9]+]]
; CHECK: [[EXPECTED]] = !{!"branch_weights", i32 2000, i32 1}
define void @has_expectation(i1 %condition) {
  br i1 %condition, label %then, label %exit, !prof !0
then:
  call void @unknown()
  br label %exit
exit:
  ret void
}

!0 = !{!"branch_weights", i32 2000, i32 1}

; If induction expressions of two bit widths may wrap, LLVM 22 checks only the wider one at run time.
; So such a loop is not vectorized.
;
; RUN: opt recipe=width=4

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: define void @two_widths(
; CHECK-NOT: x double>
define void @two_widths(ptr noalias %target, ptr noalias %table, i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 2, %entry ], [ %next, %loop ]
  %source.index = and i32 %i, 7
  %source.offset = zext i32 %source.index to i64
  %source.address = getelementptr double, ptr %table, i64 %source.offset
  %value = load double, ptr %source.address
  %target.index = add i32 %i, 72
  %target.offset = zext i32 %target.index to i64
  %target.address = getelementptr double, ptr %target, i64 %target.offset
  store double %value, ptr %target.address
  %next = add nuw i32 %i, 1
  %continue = icmp ult i32 %next, %count
  br i1 %continue, label %loop, label %exit
exit:
  ret void
}

; CHECK-LABEL: define void @one_width(
; CHECK: load <4 x double>
define void @one_width(ptr noalias %target, ptr noalias %table, i32 %count) {
entry:
  br label %loop
loop:
  %i = phi i32 [ 2, %entry ], [ %next, %loop ]
  %source.index = add i32 %i, 7
  %source.offset = zext i32 %source.index to i64
  %source.address = getelementptr double, ptr %table, i64 %source.offset
  %value = load double, ptr %source.address
  %target.index = add i32 %i, 72
  %target.offset = zext i32 %target.index to i64
  %target.address = getelementptr double, ptr %target, i64 %target.offset
  store double %value, ptr %target.address
  %next = add nuw i32 %i, 1
  %continue = icmp ult i32 %next, %count
  br i1 %continue, label %loop, label %exit
exit:
  ret void
}

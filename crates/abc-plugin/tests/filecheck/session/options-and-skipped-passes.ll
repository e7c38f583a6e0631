; An action that sets an LLVM option or skips a pass affects its function and no other.
;
; RUN: opt recipe=width=8 function=first prefix=CHECK,WIDE
; RUN: opt recipe=skip=vectorize,skip=slp function=first prefix=CHECK,SCALAR
;
; An action is rejected if the user has set its option.
; RUN: opt recipe=width=8 function=first output=report prefix=USER -force-vector-width=2
; USER: @first: applied=[] rejected=[width=8]

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: define void @first(
; WIDE: load <8 x i32>
; SCALAR-NOT: x i32>
define void @first(ptr %values) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %address = getelementptr inbounds i32, ptr %values, i64 %i
  %value = load i32, ptr %address
  %sum = add i32 %value, 5
  store i32 %sum, ptr %address
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, 4096
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

; CHECK-LABEL: define void @second(
; CHECK: load <4 x i32>
define void @second(ptr %values) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %address = getelementptr inbounds i32, ptr %values, i64 %i
  %value = load i32, ptr %address
  %sum = add i32 %value, 5
  store i32 %sum, ptr %address
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, 4096
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

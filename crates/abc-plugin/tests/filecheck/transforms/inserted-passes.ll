; Inserted passes run with their own options, and in the order of the recipe.
;
; RUN: opt recipe=inline=500,pass=unroll-full function=caller prefix=CHECK,UNROLLED
; RUN: opt recipe=pass=unroll-full,inline=500 function=caller prefix=CHECK,ROLLED

target triple = "x86_64-pc-linux-gnu"

@sink = external global i64

; CHECK-LABEL: define void @callee(
; CHECK: br i1
define void @callee() "function-inline-cost"="400" {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  store volatile i64 %i, ptr @sink
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, 500
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

; CHECK-LABEL: define void @caller(
; UNROLLED-NOT: br i1
; UNROLLED: store volatile i64 499
; ROLLED: br i1
define void @caller() {
  call void @callee()
  ret void
}

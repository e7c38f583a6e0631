; `inline=` inlines the calls whose cost is between LLVM's threshold (250) and its own.
;
; RUN: opt recipe= prefix=CHECK,KEPT-400,KEPT-1000,KEPT-IN-LOOP
; RUN: opt recipe=inline=500 prefix=CHECK,INLINED-400,KEPT-1000,KEPT-IN-LOOP
; RUN: opt recipe=inline=1500 prefix=CHECK,INLINED-400,INLINED-1000,INLINED-IN-LOOP
; RUN: opt recipe=inline=loops prefix=CHECK,KEPT-400,KEPT-1000,INLINED-IN-LOOP

target triple = "x86_64-pc-linux-gnu"

define void @cost_400(ptr %p) "function-inline-cost"="400" {
  store volatile i32 400, ptr %p
  ret void
}

define void @cost_1000(ptr %p) "function-inline-cost"="1000" {
  store volatile i32 1000, ptr %p
  ret void
}

; CHECK-LABEL: define {{.*}}@outside_loop(
; KEPT-400:     call void @cost_400(
; INLINED-400:  store volatile i32 400
; KEPT-1000:    call void @cost_1000(
; INLINED-1000: store volatile i32 1000
define void @outside_loop(ptr %p) {
  call void @cost_400(ptr %p)
  call void @cost_1000(ptr %p)
  ret void
}

; CHECK-LABEL: define {{.*}}@inside_loop(
; KEPT-IN-LOOP:    call void @cost_1000(
; INLINED-IN-LOOP: store volatile i32 1000
define void @inside_loop(ptr %p, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  call void @cost_1000(ptr %p)
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %count
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

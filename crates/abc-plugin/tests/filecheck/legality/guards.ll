; The guards on a function. `skip=slp` changes the pipeline, `pass=gvn` rewrites the IR, and
; `sched=off` only affects the code generator.
;
; RUN: opt recipe=skip=slp,pass=gvn,sched=off output=report

target triple = "x86_64-pc-linux-gnu"

declare i32 @fetestexcept(i32) nocallback
declare void @deprecated() nocallback "dontcall-warn"
declare float @sinf(float)

; CHECK: @plain: applied=[skip=slp,pass=gvn,sched=off] rejected=[]
define i32 @plain(i32 %x) {
  ret i32 %x
}

; These are not reported at all.
; CHECK-NOT: @unoptimized
define void @unoptimized() noinline optnone {
  ret void
}

; CHECK-NOT: @sanitized
define void @sanitized() sanitize_address {
  ret void
}

; CHECK-NOT: @optimized_for_size
define void @optimized_for_size() optsize {
  ret void
}

; These three are protected operation by operation, so they disable no action.
; CHECK: @reads_return_address: applied=[skip=slp,pass=gvn,sched=off] rejected=[]
define ptr @reads_return_address() {
  %address = call ptr @llvm.returnaddress(i32 0)
  ret ptr %address
}

; CHECK: @has_assembly: applied=[skip=slp,pass=gvn,sched=off] rejected=[]
define void @has_assembly() {
  call void asm sideeffect "label:", ""()
  ret void
}

; CHECK: @calls_inexact_function: applied=[skip=slp,pass=gvn,sched=off] rejected=[]
define float @calls_inexact_function(float %x) {
  %result = call float @sinf(float %x)
  ret float %result
}

; CHECK: @may_return_either_zero: applied=[sched=off] rejected=[skip=slp,pass=gvn]
define float @may_return_either_zero(float %x, float %y) {
  %result = call float @llvm.maxnum.f32(float %x, float %y)
  ret float %result
}

; CHECK: @has_no_negative_zero: applied=[skip=slp,pass=gvn,sched=off] rejected=[]
define float @has_no_negative_zero(float %x, float %y) {
  %magnitude = call float @llvm.fabs.f32(float %x)
  %square = fmul float %y, %y
  %larger = call float @llvm.maxnum.f32(float %magnitude, float %square)
  %result = call float @llvm.minnum.f32(float %larger, float 1.0)
  ret float %result
}

; CHECK: @reads_float_environment: applied=[sched=off] rejected=[skip=slp,pass=gvn]
define i32 @reads_float_environment() {
  %flags = call i32 @fetestexcept(i32 1)
  ret i32 %flags
}

; The compiler prints a warning for each copy of this call.
; CHECK: @calls_diagnosed_function: applied=[sched=off] rejected=[skip=slp,pass=gvn]
define void @calls_diagnosed_function() {
  call void @deprecated()
  ret void
}

; CHECK: @has_loop_pragma: applied=[sched=off] rejected=[skip=slp,pass=gvn]
define void @has_loop_pragma(ptr %p, i64 %count) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  store volatile i64 %i, ptr %p
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %count
  br i1 %done, label %exit, label %loop, !llvm.loop !0
exit:
  ret void
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.count", i32 3}

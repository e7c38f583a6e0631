; When a conditional float operation is vectorized, its idle lanes get a quiet NaN: all bits set.
;
; RUN: opt recipe=width=4

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: define void @square_valid(
; CHECK: [[MASK:%.+]] = sext <4 x i1> {{%.+}} to <4 x i32>
; CHECK: [[BITS:%.+]] = or <4 x i32> {{.*}}[[MASK]]
; CHECK: [[MASKED:%.+]] = bitcast <4 x i32> [[BITS]] to <4 x float>
; CHECK: fmul <4 x float> [[MASKED]], [[MASKED]]
; CHECK-NOT: abc.idle_mask
define void @square_valid(ptr noalias %values, ptr noalias %flags) "target-features"="+avx2" {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %latch ]
  %flag.address = getelementptr inbounds i32, ptr %flags, i64 %i
  %flag = load i32, ptr %flag.address
  %is.valid = icmp ne i32 %flag, 0
  br i1 %is.valid, label %square, label %latch
square:
  %address = getelementptr inbounds float, ptr %values, i64 %i
  %value = load float, ptr %address
  %product = fmul float %value, %value
  store float %product, ptr %address
  br label %latch
latch:
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, 4096
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

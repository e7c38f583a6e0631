; The vectorizer would run a short loop under a mask, and divide by zero in its idle lanes.
;
; RUN: opt recipe=width=4

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: define void @short_loop(
; CHECK-NOT: x float>
define void @short_loop(ptr %values, i64 %count) "target-features"="+avx2" {
entry:
  %bound = and i64 %count, 7
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %address = getelementptr inbounds float, ptr %values, i64 %i
  %value = load float, ptr %address
  %inverse = fdiv float 1.0, %value
  store float %inverse, ptr %address
  %next = add nuw i64 %i, 1
  %continue = icmp ult i64 %i, %bound
  br i1 %continue, label %loop, label %exit
exit:
  ret void
}

; CHECK-LABEL: define void @long_loop(
; CHECK: fdiv <4 x float>
define void @long_loop(ptr %values, i64 %count) "target-features"="+avx2" {
entry:
  %bound = and i64 %count, 4095
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %address = getelementptr inbounds float, ptr %values, i64 %i
  %value = load float, ptr %address
  %inverse = fdiv float 1.0, %value
  store float %inverse, ptr %address
  %next = add nuw i64 %i, 1
  %continue = icmp ult i64 %i, %bound
  br i1 %continue, label %loop, label %exit
exit:
  ret void
}

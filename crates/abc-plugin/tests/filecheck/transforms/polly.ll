; `nest=interchange` runs Polly only on nests with a strided innermost loop and supported bounds.
;
; RUN: opt recipe=nest=interchange

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: define void @by_columns(
; CHECK: polly.indvar
; CHECK: fmul <4 x float>
define void @by_columns(ptr noalias %matrix) {
entry:
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
  br label %inner
inner:
  %j = phi i64 [ 0, %outer ], [ %j.next, %inner ]
  %address = getelementptr inbounds [1024 x float], ptr %matrix, i64 %j, i64 %i
  %value = load float, ptr %address
  %product = fmul float %value, 3.0
  store float %product, ptr %address
  %j.next = add nsw i64 %j, 1
  %j.continue = icmp slt i64 %j.next, 1024
  br i1 %j.continue, label %inner, label %latch
latch:
  %i.next = add nsw i64 %i, 1
  %i.continue = icmp slt i64 %i.next, 1024
  br i1 %i.continue, label %outer, label %exit
exit:
  ret void
}

; CHECK-LABEL: define void @by_rows(
; CHECK-NOT: polly.indvar
define void @by_rows(ptr noalias %matrix) {
entry:
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
  br label %inner
inner:
  %j = phi i64 [ 0, %outer ], [ %j.next, %inner ]
  %address = getelementptr inbounds [1024 x float], ptr %matrix, i64 %i, i64 %j
  %value = load float, ptr %address
  %product = fmul float %value, 3.0
  store float %product, ptr %address
  %j.next = add nsw i64 %j, 1
  %j.continue = icmp slt i64 %j.next, 1024
  br i1 %j.continue, label %inner, label %latch
latch:
  %i.next = add nsw i64 %i, 1
  %i.continue = icmp slt i64 %i.next, 1024
  br i1 %i.continue, label %outer, label %exit
exit:
  ret void
}

; Polly miscompiles bounds that wrap or round.
; CHECK-LABEL: define void @narrow_bound(
; CHECK-NOT: polly.indvar
define void @narrow_bound(ptr noalias %matrix, i8 %count) {
entry:
  %bound = zext i8 %count to i64
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
  br label %inner
inner:
  %j = phi i64 [ 0, %outer ], [ %j.next, %inner ]
  %address = getelementptr inbounds [1024 x float], ptr %matrix, i64 %j, i64 %i
  %value = load float, ptr %address
  %product = fmul float %value, 3.0
  store float %product, ptr %address
  %j.next = add nsw i64 %j, 1
  %j.continue = icmp slt i64 %j.next, 1024
  br i1 %j.continue, label %inner, label %latch
latch:
  %i.next = add nsw i64 %i, 1
  %i.continue = icmp slt i64 %i.next, %bound
  br i1 %i.continue, label %outer, label %exit
exit:
  ret void
}

; CHECK-LABEL: define void @divided_bound(
; CHECK-NOT: polly.indvar
define void @divided_bound(ptr noalias %matrix, i64 %count) {
entry:
  %bound = udiv i64 %count, 3
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
  br label %inner
inner:
  %j = phi i64 [ 0, %outer ], [ %j.next, %inner ]
  %address = getelementptr inbounds [1024 x float], ptr %matrix, i64 %j, i64 %i
  %value = load float, ptr %address
  %product = fmul float %value, 3.0
  store float %product, ptr %address
  %j.next = add nsw i64 %j, 1
  %j.continue = icmp slt i64 %j.next, 1024
  br i1 %j.continue, label %inner, label %latch
latch:
  %i.next = add nsw i64 %i, 1
  %i.continue = icmp slt i64 %i.next, %bound
  br i1 %i.continue, label %outer, label %exit
exit:
  ret void
}

; The loops that Polly generates would lose the pragma.
; CHECK-LABEL: define void @unrolling_disabled(
; CHECK-NOT: polly.indvar
define void @unrolling_disabled(ptr noalias %matrix) {
entry:
  br label %outer
outer:
  %i = phi i64 [ 0, %entry ], [ %i.next, %latch ]
  br label %inner
inner:
  %j = phi i64 [ 0, %outer ], [ %j.next, %inner ]
  %address = getelementptr inbounds [1024 x float], ptr %matrix, i64 %j, i64 %i
  %value = load float, ptr %address
  %product = fmul float %value, 3.0
  store float %product, ptr %address
  %j.next = add nsw i64 %j, 1
  %j.continue = icmp slt i64 %j.next, 1024
  br i1 %j.continue, label %inner, label %latch, !llvm.loop !0
latch:
  %i.next = add nsw i64 %i, 1
  %i.continue = icmp slt i64 %i.next, 1024
  br i1 %i.continue, label %outer, label %exit
exit:
  ret void
}

!0 = distinct !{!0, !1}
!1 = !{!"llvm.loop.unroll.disable"}

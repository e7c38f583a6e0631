; The static features of a loop nest that accesses a matrix by columns.
;
; RUN: opt output=report

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: @by_columns:
; CHECK-DAG: {{ }}loop-count = 2{{$}}
; CHECK-DAG: max-loop-depth = 2{{$}}
; CHECK-DAG: hot-loop-trip-count = 1024{{$}}
; CHECK-DAG: nest-count = 1{{$}}
; CHECK-DAG: interchange-nest-fraction = 9{{[0-9][0-9]$}}
; CHECK-DAG: strided-access-fraction =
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

; CHECK-LABEL: @by_rows:
; CHECK: unit-stride-access-fraction =
; CHECK: nest-count = 1{{$}}
; CHECK-NOT: interchange-nest-fraction
; CHECK: loops-vectorized = 1{{$}}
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

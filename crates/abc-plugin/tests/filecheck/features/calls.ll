; The features of calls, and the statistics of LLVM's inliner and SROA.
;
; RUN: opt output=report

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: @cheap:
; CHECK: sroa-removed-accesses = 2{{$}}
define void @cheap(ptr %p) {
  %slot = alloca ptr
  store ptr %p, ptr %slot
  %address = load ptr, ptr %slot
  store volatile i32 1, ptr %address
  ret void
}

; CHECK-LABEL: @costly:
; CHECK: call-site-count = 2{{$}}
define void @costly(ptr %p) "function-inline-cost"="400" {
  store volatile i32 2, ptr %p
  ret void
}

; The caller inherits the statistics of the function that was inlined into it.
; CHECK-LABEL: @caller:
; CHECK-DAG: inlinable-call-count = 2{{$}}
; CHECK-DAG: min-callee-size = 2{{$}}
; CHECK-DAG: sroa-removed-accesses = 2{{$}}
; CHECK-DAG: calls-inlined = 1{{$}}
define void @caller(ptr %p) {
  call void @cheap(ptr %p)
  call void @costly(ptr %p)
  call void @costly(ptr %p)
  ret void
}

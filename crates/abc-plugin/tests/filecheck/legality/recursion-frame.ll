; The clone of a recursive function is disabled if its frame is larger than the baseline's. The
; first byte of the checked string is the mask that the dispatch code tests: 0 never matches.
;
; RUN: clang recipe=clone,inline=500

target triple = "x86_64-pc-linux-gnu"

declare void @consume(ptr) nocallback

define void @has_local_array() norecurse "function-inline-cost"="400" "target-cpu"="x86-64" {
  %array = alloca [1000 x i32]
  call void @consume(ptr %array)
  ret void
}

; CHECK-LABEL: {{^}}same_frame:
; CHECK: .ascii "\001\017\204"
define void @same_frame(ptr %p) "target-cpu"="x86-64" {
  call void @same_frame(ptr %p)
  store volatile i32 1, ptr %p
  ret void
}

; CHECK-LABEL: {{^}}larger_frame:
; CHECK: .ascii "\000\017\204"
define void @larger_frame(ptr %p) "target-cpu"="x86-64" {
  call void @has_local_array()
  call void @larger_frame(ptr %p)
  store volatile i32 1, ptr %p
  ret void
}

; The callees that `inline=` does not inline, although their cost is below its threshold.
;
; RUN: opt recipe=inline=500

target triple = "x86_64-pc-linux-gnu"

declare void @unknown(ptr)

define void @marked_noinline(ptr %p) noinline {
  store volatile i32 1, ptr %p
  ret void
}

; Inline assembly may define a label, which a second copy would redefine.
define void @has_assembly() #0 {
  call void asm sideeffect "label:", ""()
  ret void
}

define void @has_local_array() #0 {
  %array = alloca [1000 x i32]
  call void @unknown(ptr %array)
  ret void
}

; CHECK-LABEL: define {{.*}}@caller(
; CHECK: call void @marked_noinline(
; CHECK: call void @has_assembly(
; CHECK: call void @unknown(
define void @caller(ptr %p) norecurse {
  call void @marked_noinline(ptr %p)
  call void @has_assembly()
  call void @has_local_array()
  ret void
}

; @unknown may call this function again, so its frame must not grow.
; CHECK-LABEL: define {{.*}}@possibly_recursive_caller(
; CHECK: call void @has_local_array(
define void @possibly_recursive_caller() {
  call void @has_local_array()
  ret void
}

attributes #0 = { "function-inline-cost"="400" }

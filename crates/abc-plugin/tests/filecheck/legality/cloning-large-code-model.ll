; A clone's dispatch code uses 32-bit displacements, which the large code model does not allow.
;
; RUN: opt recipe=clone output=report

target triple = "x86_64-pc-linux-gnu"

; CHECK: @plain: applied=[] rejected=[clone]
define void @plain() {
  ret void
}

!llvm.module.flags = !{!0}
!0 = !{i32 1, !"Code Model", i32 4}

; LTO does not see the symbols that inline assembly names, and could drop their definitions.
;
; RUN: opt output=report
; CHECK: rejects-lto=true

target triple = "x86_64-pc-linux-gnu"

define void @calls_by_name() {
  call void asm sideeffect "call helper", ""()
  ret void
}

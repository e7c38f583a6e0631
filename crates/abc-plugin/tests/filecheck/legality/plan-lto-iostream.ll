; A module whose only constructor initializes <iostream> may use a plan's LTO. At the link, that
; constructor moves to the front, and exported functions stay interposable.
;
; RUN: opt output=report prefix=REPORT
; RUN: opt ABC_INTERPOSABLE=1 -passes=thinlto<O2>
; REPORT: rejects-lto=false

target triple = "x86_64-pc-linux-gnu"

@stream_state = internal global i8 0

; CHECK: @llvm.global_ctors = {{.*}} { i32 101, ptr @initialize,
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @initialize, ptr null }
]

declare void @_ZNSt8ios_base4InitC1Ev(ptr)

define internal void @initialize() "abc-pinned" {
  call void @_ZNSt8ios_base4InitC1Ev(ptr @stream_state)
  ret void
}

; Assembly that names no symbol is harmless too.
define void @pause() {
  call void asm sideeffect "pause; addq $$1, %rax", "~{rax}"()
  ret void
}

; CHECK: !{i32 1, !"SemanticInterposition", i32 1}

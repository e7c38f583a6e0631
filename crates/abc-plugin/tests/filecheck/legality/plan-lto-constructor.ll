; LTO changes the order of objects, and so of their constructors.
;
; RUN: opt output=report
; CHECK: rejects-lto=true

target triple = "x86_64-pc-linux-gnu"

@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @initialize, ptr null }
]

declare void @register_plugin()

define internal void @initialize() {
  call void @register_plugin()
  ret void
}

; Without a clone, a recursive function gets no action that can grow its frame. With a clone it gets
; them all, since the code generator then compares the two frames.
;
; RUN: opt recipe=pass=gvn,unroll=8 output=report
; RUN: opt recipe=clone,pass=gvn,unroll=8 output=report prefix=CLONED
; CLONED-COUNT-4: applied=[clone,pass=gvn,unroll=8] rejected=[]

target triple = "x86_64-pc-linux-gnu"

declare i32 @puts(ptr)

; CHECK: @calls_library: applied=[pass=gvn,unroll=8] rejected=[]
define void @calls_library(ptr %text) {
  call i32 @puts(ptr %text)
  ret void
}

; CHECK: @calls_pointer: applied=[pass=gvn] rejected=[unroll=8]
define void @calls_pointer(ptr %callback) {
  call void %callback()
  ret void
}

; CHECK: @ping: applied=[] rejected=[pass=gvn,unroll=8]
define void @ping(ptr %p) noinline {
  call void @pong(ptr %p)
  store volatile i32 1, ptr %p
  ret void
}

; CHECK: @pong: applied=[] rejected=[pass=gvn,unroll=8]
define void @pong(ptr %p) noinline {
  call void @ping(ptr %p)
  store volatile i32 2, ptr %p
  ret void
}

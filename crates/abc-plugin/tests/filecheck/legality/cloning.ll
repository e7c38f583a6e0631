; The functions that `clone` is rejected for.
;
; RUN: opt recipe=clone output=report

target triple = "x86_64-pc-linux-gnu"

declare preserve_allcc void @preserves_all()
declare void @saves_all() "no_caller_saved_registers"
declare void @takes_wide_vector(<8 x float>)
declare void @takes_overaligned(ptr byval([8 x float]) align 32)
declare void @takes_pointer(ptr)

; CHECK: @plain: applied=[clone] rejected=[]
define void @plain(ptr %p) {
  call void @takes_pointer(ptr %p)
  ret void
}

; CHECK: @disables_feature: applied=[] rejected=[clone]
define void @disables_feature() "target-features"="-avx" {
  ret void
}

; CHECK: @has_own_cpu: applied=[] rejected=[clone]
define void @has_own_cpu() "target-cpu"="haswell" {
  ret void
}

; CHECK: @instrumented: applied=[] rejected=[clone]
define void @instrumented() "instrument-function-entry-inlined"="mcount" {
  ret void
}

; CHECK: @has_section: applied=[] rejected=[clone]
define void @has_section() section ".init.text" {
  ret void
}

; CHECK: @returns_wide_vector: applied=[] rejected=[clone]
define <8 x float> @returns_wide_vector() {
  ret <8 x float> zeroinitializer
}

; CHECK: @passes_wide_vector: applied=[] rejected=[clone]
define void @passes_wide_vector() {
  call void @takes_wide_vector(<8 x float> zeroinitializer)
  ret void
}

; CHECK: @passes_overaligned: applied=[] rejected=[clone]
define void @passes_overaligned(ptr %p) {
  call void @takes_overaligned(ptr byval([8 x float]) align 32 %p)
  ret void
}

; Such callees save only the lower half of each AVX register.
; CHECK: @calls_preserve_all: applied=[] rejected=[clone]
define void @calls_preserve_all() {
  call preserve_allcc void @preserves_all()
  ret void
}

; CHECK: @calls_no_caller_saved: applied=[] rejected=[clone]
define void @calls_no_caller_saved() {
  call void @saves_all()
  ret void
}

; CHECK: @has_assembly: applied=[] rejected=[clone]
define void @has_assembly() {
  call void asm sideeffect "label:", ""()
  ret void
}

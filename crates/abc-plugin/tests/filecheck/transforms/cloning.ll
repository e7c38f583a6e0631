; The AVX2 clone takes over the function's name, and the baseline body becomes internal.
; `clone=avx512` and `clone=avx512-256` are aliases that stored plans may contain.
;
; RUN: opt recipe=clone
; RUN: opt recipe=clone=avx512
; RUN: opt recipe=clone=avx512-256
; RUN: clang recipe=clone prefix=ASM

target triple = "x86_64-pc-linux-gnu"

; CHECK: @__abc_processor = weak hidden global i8
; CHECK: define internal {{.*}}@increment.abc_base({{.*}} [[BASELINE:#[0-9]+]] prologue
; CHECK: define {{(range.* )?}}i32 @increment({{.*}} [[CLONE:#[0-9]+]] prologue
; CHECK: define internal preserve_mostcc void @__abc_detect(
; CHECK: attributes [[BASELINE]] =
; CHECK-NOT: avx
; CHECK: attributes [[CLONE]] = {{.*}}"target-features"="+avx,+avx2,
; CHECK-NOT: {{fma|avx512}}

; The clone starts with `testb $1, __abc_processor(%rip); je increment.abc_base`.
; ASM-LABEL: {{^}}increment:
; ASM:      .ascii "\366\005"
; ASM-NEXT: .long __abc_processor-
; ASM-NEXT: .ascii "\001\017\204"
; ASM-NEXT: .long increment.abc_base-
define i32 @increment(i32 %x) "target-cpu"="x86-64" {
  %result = add i32 %x, 1
  ret i32 %result
}

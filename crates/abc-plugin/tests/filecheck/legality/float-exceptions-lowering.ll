; Vector operations are replaced if their x86 form raises exceptions that the scalar form does not.
;
; RUN: opt recipe=skip=slp

target triple = "x86_64-pc-linux-gnu"

; `cmpltps` signals on a quiet NaN. AVX has a quiet predicate.
; CHECK-LABEL: define {{.*}}@compare_with_avx(
; CHECK-NEXT: call <4 x i1> @llvm.experimental.constrained.fcmp.v4f32({{.*}}metadata !"olt"
define <4 x i1> @compare_with_avx(<4 x float> %x, <4 x float> %y) "target-features"="+avx" {
  %result = fcmp olt <4 x float> %x, %y
  ret <4 x i1> %result
}

; With SSE, the NaNs are replaced by zeros first.
; CHECK-LABEL: define {{.*}}@compare_with_sse(
; CHECK-NEXT: fcmp uno <4 x float> %x, %y
; CHECK: fcmp olt <4 x float> %{{[0-9]+}}, %{{[0-9]+}}
define <4 x i1> @compare_with_sse(<4 x float> %x, <4 x float> %y) {
  %result = fcmp olt <4 x float> %x, %y
  ret <4 x i1> %result
}

; The scalar form is `minss`, which signals too.
; CHECK-LABEL: define {{.*}}@minimum(
; CHECK-NEXT: fcmp olt <4 x float> %x, %y
define <4 x float> @minimum(<4 x float> %x, <4 x float> %y) {
  %is.less = fcmp olt <4 x float> %x, %y
  %result = select <4 x i1> %is.less, <4 x float> %x, <4 x float> %y
  ret <4 x float> %result
}

; CHECK-LABEL: define {{.*}}@convert_to_unsigned(
; CHECK-NEXT: call <4 x i32> @llvm.experimental.constrained.fptoui
define <4 x i32> @convert_to_unsigned(<4 x float> %x) {
  %result = fptoui <4 x float> %x to <4 x i32>
  ret <4 x i32> %result
}

; The upper two lanes of the register repeat the lower two.
; CHECK-LABEL: define {{.*}}@divide_pair(
; CHECK-NEXT: shufflevector <2 x float> %x, <2 x float> poison, <4 x i32> <i32 0, i32 1, i32 0, i32 1>
; CHECK: fdiv <4 x float>
define <2 x float> @divide_pair(<2 x float> %x, <2 x float> %y) {
  %result = fdiv <2 x float> %x, %y
  ret <2 x float> %result
}

; A sum stays wide, so that no shuffle lengthens its recurrence.
; CHECK-LABEL: define {{.*}}@sum_pairs(
; CHECK: [[SUM:%[0-9]+]] = phi <4 x float>
; CHECK: fadd <4 x float> {{.*}}[[SUM]]
define <2 x float> @sum_pairs(ptr %p, <2 x float> %x) {
entry:
  br label %loop
loop:
  %sum = phi <2 x float> [ %x, %entry ], [ %next, %loop ]
  %next = fadd <2 x float> %sum, %x
  %is.done = load volatile i1, ptr %p
  br i1 %is.done, label %exit, label %loop
exit:
  ret <2 x float> %next
}

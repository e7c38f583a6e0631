; An operation that only one arm of a `select` uses is masked in the lanes that select the other.
;
; RUN: opt recipe=skip=slp
; RUN: opt recipe=cmov=keep,slp=eager output=report prefix=REPORT

target triple = "x86_64-pc-linux-gnu"

; CHECK-LABEL: define {{.*}}@guarded_division(
; CHECK: [[IS_IDLE:%.+]] = xor <4 x i1> %is.valid, splat (i1 true)
; CHECK: [[MASK:%.+]] = sext <4 x i1> [[IS_IDLE]] to <4 x i32>
; CHECK: [[BITS:%.+]] = or <4 x i32> {{%.+}}, [[MASK]]
; CHECK: [[MASKED:%.+]] = bitcast <4 x i32> [[BITS]] to <4 x float>
; CHECK: fdiv <4 x float> splat (float 1.000000e+00), [[MASKED]]
; REPORT: @guarded_division: applied=[] rejected=[slp=eager,cmov=keep]
define <4 x float> @guarded_division(<4 x float> %x, <4 x i1> %is.valid) {
  %inverse = fdiv <4 x float> splat (float 1.0), %x
  %result = select <4 x i1> %is.valid, <4 x float> %inverse, <4 x float> zeroinitializer
  ret <4 x float> %result
}

; CHECK-LABEL: define {{.*}}@unconditional_division(
; CHECK-NEXT: fdiv <4 x float> splat (float 1.000000e+00), %x
; REPORT: @unconditional_division: applied=[slp=eager,cmov=keep] rejected=[]
define <4 x float> @unconditional_division(<4 x float> %x) {
  %inverse = fdiv <4 x float> splat (float 1.0), %x
  ret <4 x float> %inverse
}

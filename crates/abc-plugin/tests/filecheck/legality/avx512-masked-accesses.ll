; The workarounds for two miscompiles of masked accesses in LLVM 22's AVX-512 code generator. The
; BASELINE run checks for the miscompiles. If it fails, LLVM is fixed: remove the workarounds.
;
; RUN: clang recipe=align-function prefix=CHECK,FIXED -march=icelake-server
; RUN: clang recipe= prefix=CHECK,BASELINE -march=icelake-server

target triple = "x86_64-pc-linux-gnu"

; The lane must be stored as 16 bits.
; CHECK-LABEL: store_single_lane:
; FIXED: {{w.*}} 2(%rdi)
; BASELINE: {{vextractps|vpextrd}} {{.*}}(%rdi)
define void @store_single_lane(<4 x i32> %wide, ptr %target) {
  %narrow = trunc <4 x i32> %wide to <4 x i16>
  call void @llvm.masked.store(<4 x i16> %narrow, ptr align 2 %target, <4 x i1> <i1 0, i1 1, i1 0, i1 0>)
  ret void
}

; A spill of the mask would drop the `kmovb` that clears its upper lanes.
; CHECK-LABEL: copy_eight_bytes:
; FIXED-NOT: kmovb %k{{.}}, %k
; BASELINE: kmovb %k{{.}}, %k
; CHECK: vmovdqu8
; FIXED-NOT: kmovb %k{{.}}, %k
; CHECK: vmovdqu8
define void @copy_eight_bytes(<8 x i8> %keys, ptr %source, ptr %target) {
  %mask = icmp ult <8 x i8> %keys, splat (i8 2)
  %bytes = call <8 x i8> @llvm.masked.load(ptr %source, <8 x i1> %mask, <8 x i8> %keys)
  call void @llvm.masked.store(<8 x i8> %bytes, ptr %target, <8 x i1> %mask)
  ret void
}

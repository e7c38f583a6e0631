; Sets __abc_processor at the first call of a cloned function. Bit 0 means that the CPU and the OS
; support the clones' instructions, and bit 1 that detection has run. It runs between a call and the
; callee's prologue, so it preserves every argument register.
;
; Every object with a clone has its own detector, since a shared one would not survive
; `objcopy --localize-hidden`. Only the first to run executes `cpuid`, which is slow under a hypervisor.

; Nonzero, so that it is in .data: a large array can put .bss out of a 32-bit displacement's range.
@__abc_processor = weak hidden global i8 128

define preserve_mostcc void @__abc_detect() nounwind noprofile nosanitize_coverage
    disable_sanitizer_instrumentation noimplicitfloat {
begin:
  %top = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 0, i32 0)
  %last_leaf = extractvalue { i32, i32, i32, i32 } %top, 0
  %has_leaf7 = icmp uge i32 %last_leaf, 7
  ; SSE3, SSSE3, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE and AVX: 0x1CD80201.
  %leaf1 = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 1, i32 0)
  %basic = extractvalue { i32, i32, i32, i32 } %leaf1, 2
  %basic_bits = and i32 %basic, 483918337
  %has_basic = icmp eq i32 %basic_bits, 483918337
  %may_ask = and i1 %has_leaf7, %has_basic
  br i1 %may_ask, label %ask, label %done

ask:
  ; The OS saves the XMM and YMM registers: 0x6.
  %control = call { i32, i32 } asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %saved = extractvalue { i32, i32 } %control, 0
  %saved_bits = and i32 %saved, 6
  %is_saved = icmp eq i32 %saved_bits, 6
  ; BMI1, AVX2 and BMI2: 0x128.
  %leaf7 = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 7, i32 0)
  %structured = extractvalue { i32, i32, i32, i32 } %leaf7, 1
  %structured_bits = and i32 %structured, 296
  %has_structured = icmp eq i32 %structured_bits, 296
  ; LZCNT, in leaf 0x80000001: 0x20.
  %high = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 -2147483647, i32 0)
  %extended = extractvalue { i32, i32, i32, i32 } %high, 2
  %extended_bits = and i32 %extended, 32
  %has_extended = icmp ne i32 %extended_bits, 0
  %has_instructions = and i1 %has_structured, %has_extended
  %has_all = and i1 %has_instructions, %is_saved
  %detected = select i1 %has_all, i8 3, i8 2
  br label %done

done:
  %flags = phi i8 [2, %begin], [%detected, %ask]
  store i8 %flags, ptr @__abc_processor
  ret void
}

; Lets a clone with a large frame run only near the top of the stack, so that a deep recursion uses
; the baseline's frames. It sets the carry flag if the clone may run.
;
; For each call site and each 512 KiB region of the address space, a hash table holds the highest
; stack pointer of a call. The clone may run within 4 KiB of it. That needs no code at the clone's
; exits and no thread-local storage. An entry never moves to another region, so after a collision
; the baseline body runs, and threads only read the table once it has settled.
;
; It runs before the clone's prologue, so it changes only %r11 and the flags.

; The last element is nonzero, so that it is in .data: a large array can put .bss out of a 32-bit
; displacement's range.
@__abc_stack_tops = weak hidden global { [512 x i64], i8 } { [512 x i64] zeroinitializer, i8 1 }

define weak hidden void @__abc_check_depth() naked noinline nounwind noprofile nosanitize_coverage
    disable_sanitizer_instrumentation {
  call void asm sideeffect "movq %rax, -8(%rsp)
    movq %rsp, %r11
    shrq $$19, %r11
    addq 8(%rsp), %r11
    imull $$-1640531535, %r11d, %r11d
    shrl $$23, %r11d
    leaq __abc_stack_tops(%rip), %rax
    leaq (%rax,%r11,8), %r11
    movq (%r11), %rax
    testq %rax, %rax
    jz 1f
    subq %rsp, %rax
    jae 2f
    negq %rax
    cmpq $$524288, %rax
    jae 3f
1:  movq %rsp, (%r11)
    xorl %eax, %eax
2:  cmpq $$4096, %rax
3:  movq -8(%rsp), %rax
    retq", ""()
  unreachable
}

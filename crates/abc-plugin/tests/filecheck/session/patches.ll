; For the tuner, one snapshot gives a reference object with every definition, and a patch with only
; the functions that the plan names. Internal symbols become hidden ones with a suffix.
;
; RUN: opt recipe=sched=off function=tuned ABC_MODE=Resume ABC_SUFFIX=.1 prefix=CHECK,REFERENCE
; RUN: opt recipe=sched=off function=tuned ABC_MODE=Patch ABC_SUFFIX=.1 prefix=CHECK,PATCH

target triple = "x86_64-pc-linux-gnu"

; REFERENCE: @counter.1 = hidden {{.*}}global i32 0
; PATCH: @counter.1 = external hidden {{.*}}global i32
@counter = internal global i32 0

; CHECK: define void @tuned(
define void @tuned() {
  store volatile i32 1, ptr @counter
  call void @helper()
  ret void
}

; REFERENCE: define hidden void @helper.1(
; PATCH: declare hidden void @helper.1(
define internal void @helper() {
  store volatile i32 2, ptr @counter
  ret void
}

; `profile=off` and `profile=early` drop the profile of their function only.
;
; RUN: opt recipe=profile=off function=dropped
; RUN: opt recipe=profile=early function=dropped

target triple = "x86_64-pc-linux-gnu"

declare void @unknown()

; CHECK-LABEL: define void @dropped(
; CHECK-NOT: !prof
define void @dropped(i1 %condition) !prof !0 {
  br i1 %condition, label %then, label %exit, !prof !1
then:
  call void @unknown()
  br label %exit
exit:
  ret void
}

; CHECK-LABEL: define void @kept(
; CHECK-SAME: !prof
; CHECK: br i1 {{.*}}, !prof
define void @kept(i1 %condition) !prof !0 {
  br i1 %condition, label %then, label %exit, !prof !1
then:
  call void @unknown()
  br label %exit
exit:
  ret void
}

!0 = !{!"function_entry_count", i64 100}
!1 = !{!"branch_weights", i32 99, i32 1}

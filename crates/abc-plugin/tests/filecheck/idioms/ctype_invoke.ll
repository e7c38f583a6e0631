; A call that may unwind keeps its landing pad, and the inline code joins it on the normal edge.
; RUN: opt recipe=ctype

target triple = "x86_64-pc-linux-gnu"

declare i32 @isalpha(i32)
declare void @release()
declare i32 @__gxx_personality_v0(...)

; CHECK-LABEL: @classify(
; CHECK-DAG: and i16 {{.*}}, 1024
; CHECK-DAG: invoke i32 @isalpha
; CHECK-DAG: landingpad
define i32 @classify(i32 %character, i1 %is_enabled) personality ptr @__gxx_personality_v0 {
entry:
  br i1 %is_enabled, label %call, label %exit

call:
  %class = invoke i32 @isalpha(i32 %character) to label %exit unwind label %cleanup

exit:
  %result = phi i32 [ -1, %entry ], [ %class, %call ]
  ret i32 %result

cleanup:
  %exception = landingpad { ptr, i32 } cleanup
  call void @release()
  resume { ptr, i32 } %exception
}

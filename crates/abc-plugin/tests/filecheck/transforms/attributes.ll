; The actions that set attributes never override the function's own.
;
; RUN: opt recipe=tune=znver3,frame-pointer,align-function=16

target triple = "x86_64-pc-linux-gnu"

; CHECK: define void @plain() {{.*}}[[PLAIN:#[0-9]+]] align 64 prefix [16 x i8] c"\CC
define void @plain() {
  ret void
}

; An offset of 16 bytes would break the alignment of 32.
; CHECK: define void @has_own_settings() {{.*}}[[OWN:#[0-9]+]] align 32 {
define void @has_own_settings() align 32 "tune-cpu"="skylake" "frame-pointer"="non-leaf" {
  ret void
}

; CHECK: attributes [[PLAIN]] = {{.*}}"frame-pointer"="all"{{.*}}"tune-cpu"="znver3"
; CHECK: attributes [[OWN]] = {{.*}}"frame-pointer"="non-leaf"{{.*}}"tune-cpu"="skylake"

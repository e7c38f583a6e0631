; A program can iterate over a named section, whose order LTO changes.
;
; RUN: opt output=report
; CHECK: rejects-lto=true

target triple = "x86_64-pc-linux-gnu"

@table_entry = global i32 1, section "table"

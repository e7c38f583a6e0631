; `bsearch`, with glibc's sequence of probes. template.rs describes the parameters.

declare ptr @bsearch(ptr, ptr, i64, i64, ptr)
declare i32 @abc.comparator(ptr, ptr)
declare i1 @abc.is_glibc()

define ptr @abc.bsearch(ptr %key, ptr %base, i64 %total, i64 %size, ptr %comparator) noinline {
entry:
  %is_glibc = call i1 @abc.is_glibc()
  br i1 %is_glibc, label %loop, label %library

loop:
  %start = phi ptr [ %base, %entry ], [ %next_start, %narrow ]
  %count = phi i64 [ %total, %entry ], [ %next_count, %narrow ]
  %is_empty = icmp eq i64 %count, 0
  br i1 %is_empty, label %exit, label %probe

probe:
  %half = lshr i64 %count, 1
  %middle = getelementptr [$ELEMENT_SIZE x i8], ptr %start, i64 %half
  %order = call i32 @abc.comparator(ptr %key, ptr %middle)
  %is_equal = icmp eq i32 %order, 0
  br i1 %is_equal, label %exit, label %narrow

narrow:
  %is_greater = icmp sgt i32 %order, 0
  %upper_start = getelementptr i8, ptr %middle, i64 $ELEMENT_SIZE
  %next_start = select i1 %is_greater, ptr %upper_start, ptr %start
  %excluded = zext i1 %is_greater to i64
  %remaining = sub i64 %count, %excluded
  %next_count = lshr i64 %remaining, 1
  br label %loop

exit:
  %found = phi ptr [ null, %loop ], [ %middle, %probe ]
  ret ptr %found

library:
  %result = tail call ptr @bsearch(ptr %key, ptr %base, i64 %total, i64 %size, ptr %comparator)
  ret ptr %result
}

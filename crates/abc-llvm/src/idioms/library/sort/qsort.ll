; `qsort` and `qsort_r`, with glibc's sequence of comparisons. template.rs describes the parameters.

declare void @$NAME(ptr, i64, i64, ptr $CONTEXT)
declare i32 @abc.comparator(ptr, ptr $CONTEXT)
declare i1 @abc.is_glibc()
declare ptr @malloc(i64)
declare void @free(ptr)
declare i64 @sysconf(i32)
declare ptr @__errno_location()

; Allocates the buffer, and sorts.
define void @abc.qsort(ptr %base, i64 %count, i64 %size, ptr %comparator $CONTEXT) noinline {
entry:
  %is_glibc = call i1 @abc.is_glibc()
  %is_bounded = icmp ult i64 %count, u0x100000000
  %is_supported = and i1 %is_glibc, %is_bounded
  br i1 %is_supported, label %check_count, label %library

check_count:
  %is_trivial = icmp ult i64 %count, 2
  br i1 %is_trivial, label %exit, label %measure

measure:
  %direct_bytes = mul i64 %count, $ELEMENT_SIZE
  %pointer_bytes = mul i64 %count, 16
  %indirect_bytes = add i64 %pointer_bytes, $ELEMENT_SIZE
  %bytes = select i1 $IS_INDIRECT, i64 %indirect_bytes, i64 %direct_bytes
  %is_small = icmp ult i64 %bytes, 1024
  br i1 %is_small, label %on_stack, label %check_size

on_stack:
  %stack_buffer = alloca i8, i64 %bytes, align 16
  br label %sort

; Up to version 2.36, glibc does not allocate more than a quarter of the physical memory.
check_size:
  %errno = call ptr @__errno_location()
  %saved_errno = load i32, ptr %errno
  %is_large = icmp ugt i64 %bytes, u0x400000
  br i1 %is_large, label %check_memory, label %on_heap

check_memory:
  %physical_pages = call i64 @sysconf(i32 85) ; _SC_PHYS_PAGES
  store i32 %saved_errno, ptr %errno
  %max_pages = lshr i64 %physical_pages, 2
  %pages = lshr i64 %bytes, 12
  %is_too_large = icmp ugt i64 %pages, %max_pages
  br i1 %is_too_large, label %library, label %on_heap

on_heap:
  %heap_buffer = call ptr @malloc(i64 %bytes) nobuiltin
  store i32 %saved_errno, ptr %errno
  %has_failed = icmp eq ptr %heap_buffer, null
  br i1 %has_failed, label %library, label %sort

sort:
  %buffer = phi ptr [ %stack_buffer, %on_stack ], [ %heap_buffer, %on_heap ]
  br i1 $IS_INDIRECT, label %indirect, label %direct

indirect:
  call void @abc.sort_indirectly(ptr %base, i64 %count, ptr %buffer $CONTEXT)
  br label %release

direct:
  call void @abc.sort_range(ptr %base, i64 %count, ptr %buffer $CONTEXT)
  br label %release

release:
  br i1 %is_small, label %exit, label %free

free:
  call void @free(ptr %buffer) nobuiltin
  br label %exit

library:
  call void @$NAME(ptr %base, i64 %count, i64 %size, ptr %comparator $CONTEXT)
  br label %exit

exit:
  ret void
}

; Sorts pointers to the elements, and then moves the elements along each cycle of the permutation.
; `buffer` has space for `count` pointers to merge into, `count` pointers to sort, and one element.
define void @abc.sort_indirectly(ptr %base, i64 %count, ptr %buffer $CONTEXT) noinline {
entry:
  %sources = getelementptr ptr, ptr %buffer, i64 %count
  %saved = getelementptr ptr, ptr %sources, i64 %count
  %base_address = ptrtoint ptr %base to i64
  br label %fill

fill:
  %fill_index = phi i64 [ 0, %entry ], [ %next_fill_index, %fill ]
  %element = getelementptr [$ELEMENT_SIZE x i8], ptr %base, i64 %fill_index
  %fill_slot = getelementptr ptr, ptr %sources, i64 %fill_index
  store ptr %element, ptr %fill_slot
  %next_fill_index = add i64 %fill_index, 1
  %is_filled = icmp eq i64 %next_fill_index, %count
  br i1 %is_filled, label %sort, label %fill

sort:
  call void @abc.sort_range(ptr %sources, i64 %count, ptr %buffer $CONTEXT)
  br label %find_cycle

find_cycle:
  %index = phi i64 [ 0, %sort ], [ %next_index, %advance ]
  %first = getelementptr [$ELEMENT_SIZE x i8], ptr %base, i64 %index
  %first_slot = getelementptr ptr, ptr %sources, i64 %index
  %first_source = load ptr, ptr %first_slot
  %is_in_place = icmp eq ptr %first_source, %first
  br i1 %is_in_place, label %advance, label %open_cycle

open_cycle:
  call void @llvm.memcpy.p0.p0.i64(ptr %saved, ptr %first, i64 $ELEMENT_SIZE, i1 false)
  store ptr %first, ptr %first_slot
  br label %move

move:
  %destination = phi ptr [ %first, %open_cycle ], [ %source, %move ]
  %source = phi ptr [ %first_source, %open_cycle ], [ %next_source, %move ]
  call void @llvm.memcpy.p0.p0.i64(ptr %destination, ptr %source, i64 $ELEMENT_SIZE, i1 false)
  %source_address = ptrtoint ptr %source to i64
  %source_offset = sub i64 %source_address, %base_address
  %source_index = udiv exact i64 %source_offset, $ELEMENT_SIZE
  %slot = getelementptr ptr, ptr %sources, i64 %source_index
  %next_source = load ptr, ptr %slot
  store ptr %source, ptr %slot
  %is_closed = icmp eq ptr %next_source, %first
  br i1 %is_closed, label %close_cycle, label %move

close_cycle:
  call void @llvm.memcpy.p0.p0.i64(ptr %source, ptr %saved, i64 $ELEMENT_SIZE, i1 false)
  br label %advance

advance:
  %next_index = add i64 %index, 1
  %is_done = icmp eq i64 %next_index, %count
  br i1 %is_done, label %exit, label %find_cycle

exit:
  ret void
}

; Sorts 2 or more items.
define void @abc.sort_range(ptr %left, i64 %count, ptr %buffer $CONTEXT) noinline {
entry:
  %is_pair = icmp eq i64 %count, 2
  br i1 %is_pair, label %pair, label %split

pair:
  tail call void @abc.sort_pair(ptr %left $CONTEXT)
  ret void

split:
  %left_count = lshr i64 %count, 1
  %right_count = sub i64 %count, %left_count
  %right = getelementptr [$ITEM_SIZE x i8], ptr %left, i64 %left_count
  %end = getelementptr [$ITEM_SIZE x i8], ptr %left, i64 %count
  %is_left_sorted = icmp eq i64 %left_count, 1
  br i1 %is_left_sorted, label %sort_right, label %sort_left

sort_left:
  call void @abc.sort_range(ptr %left, i64 %left_count, ptr %buffer $CONTEXT)
  br label %sort_right

sort_right:
  call void @abc.sort_range(ptr %right, i64 %right_count, ptr %buffer $CONTEXT)
  tail call void @abc.merge(ptr %left, ptr %right, ptr %end, ptr %buffer $CONTEXT)
  ret void
}

define void @abc.sort_pair(ptr %left $CONTEXT) noinline {
entry:
  %right = getelementptr i8, ptr %left, i64 $ITEM_SIZE
  br i1 $IS_INDIRECT, label %dereference, label %compare

dereference:
  %left_target = load ptr, ptr %left
  %right_target = load ptr, ptr %right
  br label %compare

compare:
  %left_element = phi ptr [ %left, %entry ], [ %left_target, %dereference ]
  %right_element = phi ptr [ %right, %entry ], [ %right_target, %dereference ]
  %order = call i32 @abc.comparator(ptr %left_element, ptr %right_element $CONTEXT)
  %is_greater = icmp sgt i32 %order, 0
  %swaps = freeze i1 %is_greater
  %step = zext i1 %swaps to i64
  %back_step = sext i1 %swaps to i64
  %first = getelementptr [$ITEM_SIZE x i8], ptr %left, i64 %step
  %second = getelementptr [$ITEM_SIZE x i8], ptr %right, i64 %back_step
  %first_item = load <$ITEM_SIZE x i8>, ptr %first, align 1
  %second_item = load <$ITEM_SIZE x i8>, ptr %second, align 1
  store <$ITEM_SIZE x i8> %first_item, ptr %left, align 1
  store <$ITEM_SIZE x i8> %second_item, ptr %right, align 1
  ret void
}

; Merges the sorted, non-empty ranges from `start` to `middle` and from `middle` to `end`. The array
; does not change before the last comparison.
define void @abc.merge(ptr %start, ptr %middle, ptr %end, ptr %buffer $CONTEXT) noinline {
entry:
  br label %loop

loop:
  %left = phi ptr [ %start, %entry ], [ %next_left, %latch ]
  %right = phi ptr [ %middle, %entry ], [ %next_right, %latch ]
  %merged_count = phi i64 [ 0, %entry ], [ %next_merged_count, %latch ]
  %output = getelementptr [$ITEM_SIZE x i8], ptr %buffer, i64 %merged_count
  %next_merged_count = add i64 %merged_count, 1
  br i1 $IS_INDIRECT, label %dereference, label %compare

dereference:
  %left_target = load ptr, ptr %left
  %right_target = load ptr, ptr %right
  br label %compare

compare:
  %left_element = phi ptr [ %left, %loop ], [ %left_target, %dereference ]
  %right_element = phi ptr [ %right, %loop ], [ %right_target, %dereference ]
  %order = call i32 @abc.comparator(ptr %left_element, ptr %right_element $CONTEXT)
  %is_greater = icmp sgt i32 %order, 0
  %takes_right = freeze i1 %is_greater
  %after_left = getelementptr i8, ptr %left, i64 $ITEM_SIZE
  %after_right = getelementptr i8, ptr %right, i64 $ITEM_SIZE
  br i1 $USES_BRANCHES, label %branch, label %select

select:
  %item = select i1 %takes_right, ptr %right, ptr %left, !unpredictable !{}
  call void @llvm.memcpy.p0.p0.i64(ptr %output, ptr %item, i64 $ITEM_SIZE, i1 false)
  %selected_left = select i1 %takes_right, ptr %left, ptr %after_left, !unpredictable !{}
  %selected_right = select i1 %takes_right, ptr %after_right, ptr %right, !unpredictable !{}
  %is_left_empty = icmp eq ptr %selected_left, %middle
  br i1 %is_left_empty, label %copy_back, label %check_right

check_right:
  %is_right_empty = icmp eq ptr %selected_right, %end
  br i1 %is_right_empty, label %move_left, label %latch

branch:
  br i1 %takes_right, label %take_right, label %take_left

take_left:
  call void @llvm.memcpy.p0.p0.i64(ptr %output, ptr %left, i64 $ITEM_SIZE, i1 false)
  %was_last_left = icmp eq ptr %after_left, %middle
  br i1 %was_last_left, label %copy_back, label %latch

take_right:
  call void @llvm.memcpy.p0.p0.i64(ptr %output, ptr %right, i64 $ITEM_SIZE, i1 false)
  %was_last_right = icmp eq ptr %after_right, %end
  br i1 %was_last_right, label %move_left, label %latch

latch:
  %next_left = phi ptr [ %selected_left, %check_right ], [ %after_left, %take_left ], [ %left, %take_right ]
  %next_right = phi ptr [ %selected_right, %check_right ], [ %right, %take_left ], [ %after_right, %take_right ]
  br label %loop

; The rest of the left range goes to the end. A rest of the right range is already there.
move_left:
  %rest = getelementptr [$ITEM_SIZE x i8], ptr %start, i64 %next_merged_count
  %rest_address = ptrtoint ptr %rest to i64
  %end_address = ptrtoint ptr %end to i64
  %rest_difference = sub i64 %end_address, %rest_address
  %rest_count = udiv exact i64 %rest_difference, $ITEM_SIZE
  %rest_bytes = mul i64 %rest_count, $ITEM_SIZE
  call void @llvm.memmove.p0.p0.i64(ptr %rest, ptr %left, i64 %rest_bytes, i1 false)
  br label %copy_back

copy_back:
  %merged_bytes = mul i64 %next_merged_count, $ITEM_SIZE
  call void @llvm.memcpy.p0.p0.i64(ptr %start, ptr %buffer, i64 %merged_bytes, i1 false)
  ret void
}

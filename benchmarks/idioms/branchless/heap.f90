! Replaces the root of a min-heap of event times, and sifts it down.
subroutine replace_root(n, heap, time)
  implicit none
  integer :: n, parent, child
  real(8) :: heap(n), time
  parent = 1
  child = 2
  do while (child <= n)
    if (child < n) then
#ifdef BY_HAND
      child = child + merge(1, 0, heap(child + 1) < heap(child))
#else
      if (heap(child + 1) < heap(child)) child = child + 1
#endif
    end if
    if (time <= heap(child)) exit
    heap(parent) = heap(child)
    parent = child
    child = 2 * child
  end do
  heap(parent) = time
end subroutine

program main
  implicit none
  real(8) :: heap(2000) = 0, delays(10007)
  integer :: repetition
  call random_init(.true., .true.)
  call random_number(delays)
  do repetition = 1, 1000000
    !dir$ noinline
    call replace_root(2000, heap, heap(1) + delays(1 + mod(repetition, 10007)))
  end do
  print '(z16)', iparity(transfer(heap, [0_8]))
end program

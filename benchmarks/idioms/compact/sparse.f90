! Converts a dense vector to sparse form: two conditional stores, and a counter that is an argument.
subroutine drop_small(n, x, tolerance, values, indices, stored)
  implicit none
  integer :: n, indices(*), stored, i
  real(8) :: x(n), tolerance, values(*)
#ifdef BY_HAND
  integer :: last
  ! Up to the last kept element, a later store overwrites each rejected one.
  do last = n, 1, -1
    if (abs(x(last)) > tolerance) exit
  end do
  stored = 0
  do i = 1, last
    values(stored + 1) = x(i)
    indices(stored + 1) = i
    stored = stored + merge(1, 0, abs(x(i)) > tolerance)
  end do
#else
  stored = 0
  do i = 1, n
    if (abs(x(i)) > tolerance) then
      stored = stored + 1
      values(stored) = x(i)
      indices(stored) = i
    end if
  end do
#endif
end subroutine

program main
  implicit none
  integer, parameter :: n = 100000
  real(8), save :: x(n), values(n)
  integer, save :: indices(n), stored, repetition
  call random_init(.true., .true.)
  call random_number(x)
  do repetition = 1, 110
    !dir$ noinline
    call drop_small(n, x, 0.4d0 + mod(repetition, 7) * 0.04d0, values, indices, stored)
  end do
  print *, stored, sum(values), sum(int(indices, 8))
end program

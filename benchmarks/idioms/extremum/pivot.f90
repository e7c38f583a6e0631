! The pivot of a column: the index of the largest absolute value, in Fortran 77 style.
integer function find_pivot(n, x)
  implicit none
  integer :: n, i
  real :: x(*), largest
#ifdef BY_HAND
  real :: lanes(16)
  integer :: first
#endif
  find_pivot = 0
  if (n < 1) return
  find_pivot = 1
  largest = abs(x(1))
#ifdef BY_HAND
  ! Only the rare blocks that hold a new maximum take the scalar loop.
  do first = 2, n, 16
    if (first + 15 <= n) then
      lanes = abs(x(first:first + 15))
      if (sum(merge(0, 1, lanes <= largest)) == 0) cycle
    end if
    do i = first, min(first + 15, n)
      if (abs(x(i)) <= largest) cycle
      find_pivot = i
      largest = abs(x(i))
    end do
  end do
#else
  do 10 i = 2, n
    if (abs(x(i)) <= largest) go to 10
    find_pivot = i
    largest = abs(x(i))
10 continue
#endif
end function

program main
  implicit none
  real :: x(8000)
  integer :: repetition, find_pivot
  integer(8) :: checksum = 0
  call random_init(.true., .true.)
  call random_number(x)
  x = x - 0.5
  do repetition = 1, 31000
    !dir$ noinline
    checksum = checksum + find_pivot(2000, x(1 + mod(repetition * 37, 6000)))
  end do
  print *, checksum
end program

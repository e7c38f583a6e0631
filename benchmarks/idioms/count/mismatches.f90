! The Hamming distance of two sequences, by the COUNT intrinsic.
integer function count_mismatches(n, a, b)
  implicit none
  integer :: n
  integer(1) :: a(n), b(n)
#ifdef BY_HAND
  integer(1) :: matches
  integer :: first, i
  count_mismatches = 0
  do first = 1, n - 95, 96
    matches = 0
    do i = 0, 95
      matches = matches + merge(1_1, 0_1, a(first + int(i, 8)) == b(first + int(i, 8)))
    end do
    count_mismatches = count_mismatches + 96 - matches
  end do
  count_mismatches = count_mismatches + count(a(first:) /= b(first:))
#else
  count_mismatches = count(a /= b)
#endif
end function

program main
  implicit none
  real :: noise(10000)
  integer(1) :: bases(10000)
  integer :: repetition, count_mismatches
  integer(8) :: checksum = 0
  call random_init(.true., .true.)
  call random_number(noise)
  bases = int(4 * noise, 1)
  do repetition = 1, 97000
    !dir$ noinline
    checksum = checksum + count_mismatches(5000, bases, bases(1 + mod(repetition, 5000)))
  end do
  print *, checksum
end program

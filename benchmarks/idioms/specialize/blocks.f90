! Multiplies by a block-diagonal matrix whose block size is an argument, usually 4.
subroutine multiply_blocks(m, n, a, x, y)
  implicit none
  integer :: m, n, i, j, k
  real(8) :: a(m, m, n), x(m, n), y(m, n)
#ifdef BY_HAND
  if (m == 4) then
    do k = 1, n
      do j = 1, 4
        y(1:4, k) = y(1:4, k) + a(1:4, j, k) * x(j, k)
      end do
    end do
    return
  end if
#endif
  do k = 1, n
    do j = 1, m
      do i = 1, m
        y(i, k) = y(i, k) + a(i, j, k) * x(j, k)
      end do
    end do
  end do
end subroutine

program main
  implicit none
  real(8) :: a(4, 4, 150), x(4, 150), y(4, 150) = 0
  integer :: repetition
  call random_init(.true., .true.)
  call random_number(a)
  call random_number(x)
  do repetition = 1, 66000
    !dir$ noinline
    call multiply_blocks(4, 150, a, x, y)
  end do
  print '(z16)', iparity(transfer(y, [0_8]))
end program

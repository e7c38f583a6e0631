! Applies a Householder reflection to each column: a sum, then a conditional update.
subroutine reflect_columns(a, v, m, n, scale)
  implicit none
  integer :: m, n, i, j, first
  real(8) :: a(m, n), v(m), scale, t
#ifdef BY_HAND
  real(8) :: sums(4)
  integer :: k
  do first = 1, n - 3, 4
    sums = 0
    do i = 1, m
      sums = sums + v(i) * a(i, first:first + 3)
    end do
    do k = 1, 4
      if (sums(k) /= 0) call add_scaled(m, -scale * sums(k), v, a(1, first + k - 1))
    end do
  end do
#else
  first = 1
#endif
  do j = first, n
    t = 0
    do i = 1, m
      t = t + v(i) * a(i, j)
    end do
    if (t /= 0) call add_scaled(m, -scale * t, v, a(1, j))
  end do
end subroutine

subroutine add_scaled(m, factor, x, y)
  implicit none
  integer :: m
  real(8) :: factor, x(m), y(m)
  y = y + factor * x
end subroutine

program main
  implicit none
  real(8) :: a(400, 61), v(400)
  integer :: repetition
  call random_init(.true., .true.)
  call random_number(a)
  call random_number(v)
  do repetition = 1, 2600
    !dir$ noinline
    call reflect_columns(a, v, 400, 61, 2 / sum(v**2))
  end do
  print '(z16)', iparity(transfer(a, [0_8]))
end program

subroutine sweep(n, lower, upper, x)
  integer :: n, i, system
  real(8) :: lower(n, n), upper(n, n), x(n, n)
  do system = 1, n
    do i = 2, n
      x(system, i) = x(system, i) - lower(system, i) * x(system, i - 1)
    end do
    do i = n - 1, 1, -1
      x(system, i) = x(system, i) + upper(system, i) * x(system, i + 1)
    end do
  end do
end subroutine

program main
  real(8), allocatable :: lower(:, :), x(:, :)
  integer :: n, i
  n = 500 + command_argument_count()
  lower = reshape([(mod(i, 101) * 1d-4, i = 1, n * n)], [n, n])
  x = lower + 1
  do i = 1, 200
    call sweep(n, lower, lower, x)
  end do
  print '(z16)', sum(x)
end program

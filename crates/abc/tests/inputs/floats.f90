! Reductions and a stencil, printed bit for bit.
module kernels
contains
  real function total(x, y, n)
    real :: x(n), y(n)
    total = 0
    do i = 1, n
      total = total + x(i) * y(i)
    end do
  end function

  subroutine smooth(x, y, n)
    real :: x(n), y(n)
    y(2:n - 1) = 0.3 * x(1:n - 2) + 0.4 * x(2:n - 1) + 0.3 * x(3:n)
  end subroutine
end module

program floats
  use kernels
  real :: x(1003), y(1003)
  n = 1003 - command_argument_count()
  x = [(1.0 / i, i = 1, 1003)]
  y = 0
  call smooth(x, y, n)
  print '(3z9)', total(x, y, n), sum(y(1:n)), maxval(y(1:n))
end program

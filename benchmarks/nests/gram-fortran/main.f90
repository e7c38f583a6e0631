subroutine gram(n, m, a, g)
  integer :: n, m, i, j, k
  real(8) :: a(n, m), g(n, n)
  do j = 1, n
    do i = 1, n
      g(i, j) = 0
      do k = 1, m
        g(i, j) = g(i, j) + a(i, k) * a(j, k)
      end do
    end do
  end do
end subroutine

program main
  real(8), allocatable :: a(:, :), g(:, :)
  integer :: n, i
  n = 600 + command_argument_count()
  allocate (g(n, n))
  a = reshape([(mod(i, 1009) * 1d-3, i = 1, n * 500)], [n, 500])
  call gram(n, 500, a, g)
  print '(z16)', sum(g)
end program

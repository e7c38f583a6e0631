! Transforms signals there and back, at lengths that reach the passes of every radix.
program driver
  implicit none
  integer, parameter :: lengths(*) = [512, 486, 625, 539, 720, 250]
  real(8) :: x(2000), work(8000)
  integer :: which, n, round, i

  do which = 1, size(lengths)
    n = lengths(which)
    do i = 1, size(x)
      x(i) = mod(i * i * 37, 101) / 101d0
    end do
    call zffti(n, work)
    do round = 1, 4400
      call zfftf(n, x, work)
      call zfftb(n, x, work)
      x(:2 * n) = x(:2 * n) * (1d0 / n)
    end do
    call dffti(n, work)
    do round = 1, 4400
      call dfftf(n, x, work)
      call dfftb(n, x, work)
      x(:n) = x(:n) * (1d0 / n)
    end do
    call dcosti(n + 1, work)
    do round = 1, 2200
      call dcost(n + 1, x, work)
      x(:n + 1) = x(:n + 1) * (1 / sqrt(2d0 * n))
    end do
    call dsinti(n - 1, work)
    do round = 1, 2200
      call dsint(n - 1, x, work)
      x(:n - 1) = x(:n - 1) * (1 / sqrt(2d0 * n))
    end do
    call dcosqi(n, work)
    do round = 1, 1000
      call dcosqf(n, x, work)
      call dsinqb(n, x, work)
      call dsinqf(n, x, work)
      call dcosqb(n, x, work)
      x(:n) = x(:n) * (1 / (4d0 * n)**2)
    end do
    print '(i0, 1x, es24.16e3)', n, sum(abs(x))
  end do
end program

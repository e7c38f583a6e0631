! Integrates a peaked function by many rules, and a Brusselator by the method of lines.
module problems
  implicit none
  real(8) :: peak
contains
  real(8) function f(x)
    real(8), intent(in) :: x
    f = 1 / (1d-4 + (x - peak)**2)
  end function

  ! The first half of y is one species, and the second half the other.
  subroutine brusselator(n, t, y, slope, diffusion, unused)
    integer, intent(in) :: n, unused
    real(8), intent(in) :: t, y(n / 2, 2), diffusion
    real(8), intent(out) :: slope(n / 2, 2)
    integer :: m
    m = n / 2
    slope(:, 1) = 1 + y(:, 1) * (y(:, 1) * y(:, 2) - 4)
    slope(:, 2) = y(:, 1) * (3 - y(:, 1) * y(:, 2))
    slope(2:m - 1, :) = slope(2:m - 1, :) &
      + diffusion * (y(:m - 2, :) - 2 * y(2:m - 1, :) + y(3:, :))
  end subroutine

  subroutine no_output()
  end subroutine
end module

program driver
  use problems
  implicit none
  integer, parameter :: limit = 200, room = 4000, n = 200
  real(8), parameter :: tolerance = 1d-10
  real(8) :: work(room), results(11), totals(11) = 0, error, points(3), y(n), t
  integer :: iwork(room), round, key, calls, status, last, i

  do round = 1, 10000
    peak = 0.1d0 + round * 7d-5
    do key = 1, 6
      call dqag(f, 0d0, 1d0, 0d0, tolerance, key, results(key), error, calls, status, limit, &
        room, last, iwork, work)
    end do
    call dqags(f, 0d0, 1d0, 0d0, tolerance, results(7), error, calls, status, limit, room, last, &
      iwork, work)
    call dqagi(f, 0d0, 1, 0d0, tolerance, results(8), error, calls, status, limit, room, last, &
      iwork, work)
    points = peak
    call dqagp(f, 0d0, 1d0, 3, points, 0d0, tolerance, results(9), error, calls, status, limit, &
      room, last, iwork, work)
    call dqawc(f, 0d0, 1d0, 0.93d0, 0d0, tolerance, results(10), error, calls, status, limit, &
      room, last, iwork, work)
    call dqaws(f, 0d0, 1d0, -0.5d0, 0.5d0, 1, 0d0, tolerance, results(11), error, calls, status, &
      limit, room, last, iwork, work)
    totals = totals + results
  end do
  print '(es24.16e3)', totals

  do round = 1, 80
    y = [(1 + mod(i * round, 17) / 9d0, i = 1, n)]
    t = 0
    work = 0
    iwork = 0
    if (mod(round, 2) == 0) then
      call dopri5(n, brusselator, t, y, 20d0, tolerance, tolerance, 0, no_output, 0, work, room, &
        iwork, room, 5d0, 0, status)
    else
      call dop853(n, brusselator, t, y, 20d0, tolerance, tolerance, 0, no_output, 0, work, room, &
        iwork, room, 5d0, 0, status)
    end if
    if (status /= 1) error stop 'the solver failed'
    print '(es24.16e3)', sum(y)
  end do
end program

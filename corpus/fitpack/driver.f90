! Fits and evaluates splines with FITPACK, in phases of about equal time.
module workspace
  implicit none
  integer, parameter :: m = 1000, side = 60, room = 200000
  real(8) :: out(side * side) = 0, work(room), work2(room)
  integer :: iwork(room)
contains
  ! Uniform in (0, 1).
  real(8) function random_unit()
    integer(8), save :: state = 12345
    state = mod(state * 48271, 2147483647_8)
    random_unit = state / 2147483647d0
  end function

  ! True `repeats` times, after which it prints a sum of the outputs.
  logical function phase(label, repeats)
    character(*), intent(in) :: label
    integer, intent(in) :: repeats
    integer, save :: done = 0
    done = done + 1
    phase = done <= repeats
    if (phase) return
    done = 0
    print '(a, 1x, es24.16e3)', label, sum(abs(out))
  end function
end module

program driver
  use workspace
  implicit none
  real(8) :: x(m), y(m), w(m) = 1, path(2, m), u(m), px(m), py(m), pz(m), t(m), c(m) = 0, t2(m)
  real(8) :: axis(side), grid(side, side), tx(64), ty(64), surface(64 * 64), residual
  real(8), external :: splint, dblint
  integer :: i, n, n2, nx, ny, status

  do i = 1, m
    x(i) = (i - 1) / (m - 1d0)
    y(i) = sin(90 * x(i)**2) + 0.1d0 * random_unit()
    path(:, i) = [y(i), cos(40 * x(i))]
    px(i) = random_unit()
    py(i) = random_unit()
    pz(i) = sin(6 * px(i)) * cos(5 * py(i)) + 0.1d0 * random_unit()
  end do
  axis = [((i - 1) / (side - 1d0), i = 1, side)]
  do i = 1, side * side
    n = mod(i - 1, side) + 1
    n2 = (i - 1) / side + 1
    grid(n, n2) = sin(20 * axis(n) * axis(n2)) + 0.1d0 * random_unit()
  end do

  do while (phase('curve', 11))
    call curfit(0, m, x, y, w, 0d0, 1d0, 3, 0.9d0, 300, n, t, c, residual, work, room, &
                iwork, status)
    if (status > 0) error stop 'curfit'
  end do
  do while (phase('path', 7))
    call parcur(0, 0, 2, m, u, 2 * m, path, w, out(1), out(2), 5, 2d0, 300, n2, t2, 600, out(3), &
                residual, work, room, iwork, status)
    if (status > 0) error stop 'parcur'
  end do
  do while (phase('scattered', 8))
    call surfit(0, m, px, py, pz, w, 0d0, 1d0, 0d0, 1d0, 3, 3, 1d0, 16, 16, 64, 1d-14, nx, tx, &
                ny, ty, out, residual, work, room, work2, room, iwork, room, status)
    if (status > 0) error stop 'surfit'
  end do
  do while (phase('grid', 19))
    call regrid(0, side, axis, side, axis, grid, 0d0, 1d0, 0d0, 1d0, 3, 3, 3.2d0, 64, 64, nx, &
                tx, ny, ty, surface, residual, work, room, iwork, room, status)
    if (status > 0) error stop 'regrid'
  end do
  do while (phase('values', 700))
    call splev(t, n, c, 3, px, out, m, 0, status)
  end do
  do while (phase('slopes', 1100))
    call splder(t, n, c, 3, 1, px, out, m, 0, work, status)
  end do
  do while (phase('all derivatives', 1700))
    do i = 1, 200
      call spalde(t, n, c, 4, px(i), out(4 * i), status)
    end do
  end do
  do while (phase('integrals', 860))
    do i = 1, 200
      out(i) = splint(t, n, c, n, 3, px(i), py(i), work)
    end do
  end do
  do while (phase('roots', 12000))
    call sproot(t, n, c, n, out, 300, n2, status)
  end do
  do while (phase('new knots', 4200))
    do i = 1, 200
      call insert(0, t, n, c, 3, px(i), t2, n2, out, 400, status)
    end do
  end do
  do while (phase('surface values', 780))
    call bispev(tx, nx, ty, ny, surface, 3, 3, axis, side, axis, side, out, work, room, iwork, &
                room, status)
  end do
  do while (phase('surface slopes', 22000))
    call parder(tx, nx, ty, ny, surface, 3, 3, 2, 2, px, 1, py, 1, out, work, room, iwork, room, &
                status)
  end do
  do while (phase('volumes', 77000))
    out(1) = dblint(tx, nx, ty, ny, surface, 3, 3, 0.1d0, 0.9d0, 0.05d0, 0.95d0, work)
  end do
end program

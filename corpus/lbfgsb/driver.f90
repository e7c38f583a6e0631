! Minimises a chained Rosenbrock function and an obstacle problem with L-BFGS-B.
module problems
  implicit none
contains
  ! Uniform in (0, 1).
  real(8) function random_unit()
    integer(8), save :: state = 12345
    state = mod(state * 48271, 2147483647_8)
    random_unit = state / 2147483647d0
  end function

  subroutine rosenbrock(n, x, f, g)
    integer :: n, i
    real(8) :: x(n), f, g(n), gap
    f = 0
    g = 0
    do i = 1, n - 1
      gap = x(i + 1) - x(i)**2
      f = f + 100 * gap**2 + (1 - x(i))**2
      g(i) = g(i) - 400 * x(i) * gap - 2 * (1 - x(i))
      g(i + 1) = 200 * gap
    end do
  end subroutine

  ! The energy of a loaded string with fixed ends.
  subroutine string(n, x, f, g)
    integer :: n
    real(8) :: x(n), f, g(n)
    g = 2 * x
    g(2:) = g(2:) - x(:n - 1)
    g(:n - 1) = g(:n - 1) - x(2:)
    f = dot_product(x, g / 2 + 0.01d0)
    g = g + 0.01d0
  end subroutine

  subroutine minimise(label, repeats, objective, n, m, steps)
    character(*) :: label
    integer :: repeats, n, m, steps
    procedure(string) :: objective
    real(8) :: x(n), lower(n), upper(n), g(n), f, total, dsave(29)
    real(8), allocatable :: work(:)
    integer :: bounds(n), iwork(3 * n), isave(44), i, run
    logical :: lsave(4)
    character(60) :: task, csave
    allocate (work(2 * m * n + 5 * n + 11 * m * m + 8 * m), source=0d0)
    total = 0
    do run = 1, repeats
      do i = 1, n
        lower(i) = -0.5d0 - random_unit()
        upper(i) = 0.9d0 + random_unit()
        x(i) = 2 * random_unit() - 1
        bounds(i) = mod(i, 4)
      end do
      task = 'START'
      do
        call setulb(n, m, x, lower, upper, bounds, f, g, 0d0, 1d-9, work, iwork, task, -1, &
                    csave, lsave, isave, dsave)
        if (task(1:2) == 'FG') then
          call objective(n, x, f, g)
        else if (task(1:5) /= 'NEW_X' .or. isave(30) >= steps) then
          exit
        end if
      end do
      total = total + f
    end do
    print '(a, 1x, es24.16e3)', label, total
  end subroutine
end module

program driver
  use problems
  implicit none
  call minimise('large rosenbrock', 17, rosenbrock, 3000, 5, 40)
  call minimise('small rosenbrock', 270, rosenbrock, 40, 17, 40)
  call minimise('long string', 17, string, 2000, 10, 40)
  call minimise('first steps', 91, string, 10000, 3, 3)
end program

! Solves random strictly convex quadratic programs of several sizes.
program driver
  implicit none
  integer :: n
  do n = 40, 280, 10
    call solve(n, 2 * n)
  end do
contains
  ! Uniform in (0, 1).
  real(8) function random_unit()
    integer(8), save :: state = 12345
    state = mod(state * 48271, 2147483647_8)
    random_unit = state / 2147483647d0
  end function

  subroutine solve(n, constraints)
    integer, intent(in) :: n, constraints
    real(8), allocatable :: inverse_factor(:, :), normals(:, :), work(:)
    real(8) :: linear(n), solution(n), bounds(constraints), multipliers(constraints), minimum
    integer :: active(constraints), active_count, iterations(2), status, i, j
    allocate (inverse_factor(n, n), normals(n, constraints), source=0d0)
    allocate (work(2 * n + n * (n + 5) / 2 + 2 * constraints + 1), source=0d0)
    do j = 1, n
      do i = 1, j - 1
        inverse_factor(i, j) = (random_unit() - 0.5d0) / sqrt(real(n, 8))
      end do
      inverse_factor(j, j) = 1
      linear(j) = 10 * (random_unit() - 0.5d0)
    end do
    do j = 1, constraints
      do i = 1, n
        normals(i, j) = random_unit() - 0.5d0
      end do
      bounds(j) = -random_unit()
    end do
    status = 1 ! The matrix is already factorised.
    call qpgen2(inverse_factor, linear, n, n, solution, multipliers, minimum, normals, bounds, n, &
                constraints, 0, active, active_count, iterations, work, status)
    print '(4i6, 2es24.16)', n, active_count, iterations, minimum, sum(solution)
    if (active_count == 0) error stop 'qpgen2'
  end subroutine
end program

! LINPACK routines that qpgen2 calls only for a matrix that is not yet factorised.
subroutine dpofa()
  error stop 'dpofa'
end subroutine

subroutine dposl()
  error stop 'dposl'
end subroutine

subroutine dpori()
  error stop 'dpori'
end subroutine

! Driver for ODEPACK's LSODA, whose routines declare the same COMMON blocks with different layouts.
! The problem is stiff only in part, so LSODA uses both its Adams and its BDF method.
module oscillators
  implicit none
contains
  subroutine slope(n, t, y, dy)
    integer :: n, k
    real(8) :: t, y(n), dy(n)
    do k = 1, n, 2
      dy(k) = y(k + 1)
      dy(k + 1) = 20 * k * (1 - y(k)**2) * y(k + 1) - y(k) + 0.1d0 * y(mod(k + 1, n) + 1)
    end do
  end subroutine
end module

program driver
  use oscillators
  implicit none
  integer, parameter :: n = 6
  real(8) :: y(n) = [2d0, 0d0, 1d0, 0d0, -1d0, 0.5d0], t = 0, work(400) = 0
  integer :: counts(40) = 0, state = 1, step
  do step = 1, 40
    call lsoda(slope, n, y, t, 2d0 * step, 1, 1d-6, 1d-8, 1, state, 0, work, 400, counts, 40, slope, 2)
    print '(6es24.16, 3i6)', y, counts(11:13)
  end do
end program

! A small dense Jacobian needs neither the blocked nor the banded factorisation.
subroutine dgetrf(m, n, a, lda, pivots, info)
  integer :: pivots(*)
  real(8) :: a(lda, *)
  call dgetf2(m, n, a, lda, pivots, info)
end subroutine

subroutine dgbtrf
  entry dgbtrs
  error stop 'the Jacobian is not banded'
end subroutine

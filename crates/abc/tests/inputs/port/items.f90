! Loop bodies. Those before `drive` can become kernels; those after it must be rejected.
module shared
  implicit none
  integer, parameter :: n = 300
  type statistics
    integer :: hits = 0
    real(8) :: width = 0.1d0, maximum = -1
    integer(8), allocatable :: bins(:)
  end type
  type particle
    real :: x(3) = 1
    integer :: age = 0
  end type
  type(statistics) :: stats
  type(particle) :: swarm(n)
  real(8) :: energy = 0, x(n) = 1, column(3, n) = 0, flat(2 * n) = 0
  integer :: state = 1
  logical :: failed = .false.
contains
  real(8) function score(v)
    real(8), intent(in) :: v
    score = 0
    if (v > 0.5d0) score = v
  end function

  subroutine fill(v, i)
    real(8) :: v(3)
    integer :: i, k
    do k = 1, 3
      v(k) = v(k) + k * i
    end do
  end subroutine
end module

subroutine mixed(m, i, a, factor)
  use shared
  implicit none
  integer :: m, i, k, primes(4), current
  real :: a(0:2, m), factor, v(3), automatic(m / 100)
  complex :: z
  character(4) :: word
  common /scratch/ current
  data primes /2, 3, 5, 7/
  current = i * 7
  v = [1.5, -2.0, 0.25] * i
  z = cmplx(v(1), v(2)) * cmplx(0.5, factor)
  word = merge('even', 'odd ', mod(i, 2) == 0)
  select case (mod(current, 5))
  case (0, 1)
    k = primes(mod(i, 4) + 1)**2
  case (2)
    k = ishft(transfer(v(3), k), -20)
  case default
    k = nint(abs(z)) + modulo(-i, 7) + floor(v(2) / 3) + ichar(word(2:2))
  end select
  a(:, i) = v / sqrt(sum(v**2)) + k + modulo(v(2), 0.7) + exp(-v(3)) * factor**i
  automatic = a(1, i)
  a(2, i) = sum(automatic)
  call fill(column(:, i), i)
  swarm(i) = particle(swarm(i)%x + v, k)
  stats%hits = stats%hits + 1
  stats%bins(mod(k, 4) + 4) = stats%bins(mod(k, 4) + 4) + i + current
  stats%maximum = max(stats%maximum, stats%width * k)
  energy = energy + score(dble(mod(i, 4)) / 4)
  if (i == 77) failed = .true.
end subroutine

subroutine push(p, dt)
  use shared
  type(particle) :: p
  real, value :: dt
  p%x = p%x * dt
  p%age = p%age + 1
end subroutine

subroutine interleave(i)
  use shared
  flat(2 * i - 1) = i
  flat(2 * i) = -i
end subroutine

subroutine drive(a)
  use shared
  real :: a(0:2, n)
  interface
    subroutine push(p, dt)
      import
      type(particle) :: p
      real, value :: dt
    end subroutine
  end interface
  do i = 1, n
    call mixed(n, i, a, 0.99)
  end do
  do i = 11, n
    call push(swarm(i), 0.5)
  end do
  do i = 1, n
    call interleave(i)
  end do
end subroutine

program main
  use shared
  real :: a(0:2, n) = 0
  allocate (stats%bins(8), source=5_8)
  call drive(a)
  print *, stats%hits, stats%bins, energy, failed, a(:, n)
end program

subroutine recurrence(i)
  use shared
  x(i) = x(i - 1) + 1
end subroutine

subroutine overrun(i)
  use shared
  call set(x(i))
contains
  subroutine set(v)
    real(8) :: v(2)
    v(2) = v(1)
  end subroutine
end subroutine

subroutine scatter(i)
  use shared
  x(i / 2) = i
end subroutine

subroutine generator(i)
  use shared
  state = mod(state * 75, 65537)
  x(i) = state
end subroutine

subroutine queue(i)
  use shared
  state = state + 1
  x(i) = state
end subroutine

subroutine conditional_write(i)
  use shared
  if (x(i) > 0) state = i
end subroutine

subroutine counter(i)
  use shared
  integer, save :: calls = 0
  calls = calls + 1
  x(i) = calls
end subroutine

subroutine print_energy(i)
  use shared
  print *, 'so far', energy
end subroutine

subroutine assumed_size(i, b)
  real :: b(*)
  b(i) = 0
end subroutine

subroutine transposed(i)
  use shared
  column(1, i) = column(i, 1)
end subroutine

subroutine draw_random(i)
  use shared
  call random_number(x(i))
end subroutine

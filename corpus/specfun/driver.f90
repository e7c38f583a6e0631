! Evaluates special functions, in phases of about equal time.
module workspace
  implicit none
  real(8) :: p(2000) = 0, q(2000) = 0, r(2000) = 0, x
  complex(8) :: zp(1000) = 0, zq(1000) = 0
contains
  ! Uniform in (0, 1).
  real(8) function random_unit()
    integer(8), save :: state = 12345
    state = mod(state * 48271, 2147483647_8)
    random_unit = state / 2147483647d0
  end function

  ! True `repeats` times, each with a new x in (0.1, 0.9); then it prints a sum of the outputs.
  logical function phase(label, repeats)
    character(*), intent(in) :: label
    integer, intent(in) :: repeats
    integer, save :: done = 0
    x = 0.1d0 + 0.8d0 * random_unit()
    done = done + 1
    phase = done <= repeats
    if (phase) return
    done = 0
    print '(a, 1x, es24.16e3)', label, sum(abs(p) + abs(q)) + sum(abs(zp%re) + abs(zq%im))
    p = 0
    q = 0
    zp = 0
    zq = 0
  end function
end module

program driver
  use workspace
  implicit none
  integer :: reached

  do while (phase('bernoulli', 520))
    call bernob(30, p)
  end do
  do while (phase('euler', 6000))
    call eulerb(30, p)
  end do
  do while (phase('complex erf', 19000))
    call cerror(cmplx(3 * x, x, 8), zp(1))
  end do
  do while (phase('confluent u', 11))
    call chguit(1 + x, 2.5d0, 3 * x, p(1), reached)
  end do
  do while (phase('sine integral', 35000))
    call cisia(18 * x, p(1), q(1))
  end do
  do while (phase('expansion coefficients', 110000))
    call cjk(12, p)
  end do
  do while (phase('complex associated legendre', 2600))
    call clpmn(20, 20, 20, x, 0.3d0, 3, zp, zq)
  end do
  do while (phase('complex legendre', 13000))
    call clpn(100, x, 0.1d0, zp, zq)
  end do
  do while (phase('complex legendre q', 6200))
    call clqn(60, 1 + x, 0.5d0, zp, zq)
  end do
  do while (phase('complex digamma', 95000))
    call cpsi(9 * x, 2d0, p(1), q(1))
  end do
  do while (phase('mathieu', 230))
    call cva1(1, 10, 20 * x, p)
  end do
  do while (phase('e1', 34000))
    call e1xb(1 + 4 * x, p(1))
  end do
  do while (phase('elliptic', 65000))
    call elit3(80 * x, 0.7d0, 0.4d0, p(1))
  end do
  do while (phase('en', 1800))
    call enxb(20, 1 + 4 * x, p)
  end do
  do while (phase('fresnel', 30000))
    call fcs(4 * x, p(1), q(1))
  end do
  do while (phase('gamma', 330000))
    call gamma2(30 * x, p(1))
  end do
  do while (phase('hermite nodes', 1700))
    call herzo(24, p, q)
  end do
  do while (phase('laguerre nodes', 500))
    call lagzo(20, p, q)
  end do
  do while (phase('legendre nodes', 1700))
    call legzo(30, p, q)
  end do
  do while (phase('bessel i and k', 41000))
    call ik01a(12 * x, p(1), p(2), p(3), p(4), q(1), q(2), q(3), q(4))
  end do
  do while (phase('bessel j and y', 27000))
    call jy01a(12 * x, p(1), p(2), p(3), p(4), q(1), q(2), q(3), q(4))
  end do
  do while (phase('airy integrals', 13000))
    call itairy(9 * x, p(1), p(2), q(1), q(2))
  end do
  do while (phase('i and k integrals', 36000))
    call itika(12 * x, p(1), q(1))
  end do
  do while (phase('j and y integrals', 26000))
    call itjya(20 * x, p(1), q(1))
  end do
  do while (phase('struve integral', 49000))
    call itsh0(30 * x, p(1))
  end do
  do while (phase('kelvin', 25000))
    call klvna(10 * x, p(1), p(2), p(3), p(4), q(1), q(2), q(3), q(4))
  end do
  do while (phase('associated legendre', 4800))
    call lpmn(30, 30, 30, x, p, q)
  end do
  do while (phase('legendre integrals', 16000))
    call lpni(60, x, p, q, r)
  end do
  do while (phase('associated legendre q', 4000))
    call lqmn(30, 30, 30, x, p, q)
  end do
  do while (phase('chebyshev', 31000))
    call othpl(1, 200, x, p, q)
  end do
  do while (phase('parabolic cylinder', 9700))
    call pbwa(x, 4 * x, p(1), p(2), q(1), q(2))
  end do
  do while (phase('riccati', 35000))
    call rcty(60, 20 + x, reached, p, q)
  end do
  do while (phase('spheroidal', 48000))
    call sdmn(2, 4, 1 + x, 21d0, 1, p)
  end do
  do while (phase('spherical bessel', 8900))
    call sphj(100, 100 + x, reached, p, q)
  end do
end program

! Reference BLAS in four precisions and LAPACK factorisations, in phases of about equal time.
module workspace
  implicit none
  integer, parameter :: n = 80, nn = n * n
  real(8) :: a(n, n), b(n, n), definite(n, n), d(n, n) = 0, work(nn), tau(n), diag(n), off(n)
  real(4) :: sa(n, n), sb(n, n), s(n, n) = 0
  complex(8) :: za(n, n), zb(n, n), z(n, n) = 0
  complex(4) :: ca(n, n), cb(n, n), c(n, n) = 0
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
    print '(a, 1x, es24.16e3)', label, sum(abs(d)) + sum(abs(s)) + sum(abs(z%re) + abs(z%im)) &
      + sum(abs(c%re) + abs(c%im))
  end function
end module

program driver
  use workspace
  implicit none
  complex(8), parameter :: zone = (0.6d0, 0.8d0), zzero = 0
  complex(4), parameter :: cone = (0.6, 0.8), czero = 0
  real(8), external :: ddot, dlange
  real(4), external :: sasum
  complex(8), external :: zdotc
  integer, external :: icamax
  integer :: i, j, info, pivots(n)

  do j = 1, n
    do i = 1, n
      a(i, j) = random_unit() - 0.5d0
      b(i, j) = random_unit() - 0.5d0
    end do
  end do
  do j = 1, n
    definite(:, j) = a(:, j) + a(j, :)
    definite(j, j) = n
  end do
  sa = real(a, 4)
  sb = real(b, 4)
  za = cmplx(definite, b, 8)
  zb = cmplx(b, a, 8)
  ca = cmplx(za, kind=4)
  cb = cmplx(zb, kind=4)

  do while (phase('ddot', 1800))
    d(1, 1) = ddot(nn, a, 1, b, 1)
  end do
  do while (phase('sasum', 3600))
    s(1, 1) = sasum(nn, sa, 1)
  end do
  do while (phase('zdotc', 2700))
    z(1, 1) = zdotc(nn, za, 1, zb, 1)
  end do
  do while (phase('icamax', 1200))
    s(2, 1) = icamax(nn, cb, 1)
  end do
  do while (phase('caxpy', 6000))
    call caxpy(nn, cone, ca, 1, c, 1)
  end do
  do while (phase('srot', 7100))
    call srot(nn, sa, 1, sb, 1, 0.6, 0.8)
  end do
  do while (phase('zscal', 3500))
    call zscal(nn, zone, zb, 1)
  end do
  do while (phase('sgemv', 21000))
    call sgemv('N', n, n, 1.0, sa, n, sb, 1, 0.0, s, 1)
  end do
  do while (phase('dgbmv', 4200))
    call dgbmv('N', 500, 500, 5, 5, 1d0, a, 11, b, 1, 0d0, d, 1)
  end do
  do while (phase('dspmv', 8700))
    call dspmv('U', n, 1d0, a, b, 1, 0d0, d, 1)
  end do
  do while (phase('zhemv', 2600))
    call zhemv('L', n, zone, za, n, zb, 1, zzero, z, 1)
  end do
  do while (phase('cgerc', 5800))
    call cgerc(n, n, cone, ca, 1, cb, 1, c, n)
  end do
  do while (phase('ssyr2', 25000))
    call ssyr2('U', n, 0.01, sa, 1, sb, 1, s, n)
  end do
  do while (phase('ztrsv', 4800))
    z(:, 1) = zb(:, 1)
    call ztrsv('U', 'N', 'N', n, za, n, z, 1)
  end do
  do while (phase('dgemm', 150))
    call dgemm('N', 'N', n, n, n, 1d0, a, n, b, n, 0d0, d, n)
  end do
  do while (phase('sgemm', 87))
    call sgemm('T', 'N', n, n, n, 1.0, sa, n, sb, n, 0.0, s, n)
  end do
  do while (phase('zgemm', 37))
    call zgemm('N', 'C', n, n, n, zone, za, n, zb, n, zzero, z, n)
  end do
  do while (phase('cherk', 130))
    call cherk('U', 'N', n, n, 1.0, ca, n, 0.0, c, n)
  end do
  do while (phase('dsymm', 91))
    call dsymm('L', 'U', n, n, 1d0, a, n, b, n, 0d0, d, n)
  end do
  do while (phase('ssyr2k', 230))
    call ssyr2k('L', 'N', n, n, 1.0, sa, n, sb, n, 0.0, s, n)
  end do
  do while (phase('strmm', 530))
    s = sb
    call strmm('R', 'U', 'N', 'N', n, n, 1.0, sa, n, s, n)
  end do
  do while (phase('dtrsm', 160))
    d = b
    call dtrsm('L', 'L', 'N', 'N', n, n, 1d0, definite, n, d, n)
  end do
  do while (phase('lu', 340))
    d = a
    call dgetf2(n, n, d, n, pivots, info)
  end do
  do while (phase('row swaps', 3800))
    call dlaswp(n, d, n, 1, n, pivots, 1)
  end do
  do while (phase('cholesky', 450))
    d = definite
    call dpotf2('U', n, d, n, info)
  end do
  do while (phase('qr', 140))
    d = a
    call dgeqr2(n, n, d, n, tau, work, info)
  end do
  do while (phase('bunch-kaufman', 630))
    d = a
    call dsytf2('L', n, d, n, pivots, info)
  end do
  do while (phase('tridiagonal form', 170))
    d = definite
    call dsytd2('L', n, d, n, diag, off, tau, info)
  end do
  do while (phase('eigenvalues', 120))
    d(:, 1) = diag
    work(:n) = off
    call dsterf(n, d, work, info)
  end do
  do while (phase('rotations', 1800))
    call dlasr('R', 'V', 'F', n, n, [(0.6d0, i = 1, n)], [(0.8d0, i = 1, n)], d, n)
  end do
  do while (phase('tridiagonal solve', 380))
    d = b
    work(:n) = a(:, 1)
    tau = 4
    diag = a(:, 2)
    call dgtsv(n, n, diag, tau, work, d, n, info)
  end do
  do while (phase('norm', 9000))
    d(1, 1) = dlange('I', n, n, a, n, work)
  end do
end program

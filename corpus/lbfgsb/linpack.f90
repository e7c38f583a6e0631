! The two LINPACK interfaces that L-BFGS-B calls. Debian's tarball leaves LINPACK out.

! Overwrites the upper triangle with its Cholesky factor.
subroutine dpofa(a, lda, n, info)
  implicit none
  integer :: lda, n, info, i, j
  real(8) :: a(lda, *), pivot
  do j = 1, n
    do i = 1, j - 1
      a(i, j) = (a(i, j) - dot_product(a(:i - 1, i), a(:i - 1, j))) / a(i, i)
    end do
    pivot = a(j, j) - sum(a(:j - 1, j)**2)
    info = j
    if (pivot <= 0) return
    a(j, j) = sqrt(pivot)
  end do
  info = 0
end subroutine

! Solves with an upper triangle (job 1) or its transpose (job 11).
subroutine dtrsl(t, ldt, n, b, job, info)
  implicit none
  integer :: ldt, n, job, info, j
  real(8) :: t(ldt, *), b(*)
  info = 0
  if (job == 1) then
    do j = n, 1, -1
      b(j) = b(j) / t(j, j)
      b(:j - 1) = b(:j - 1) - b(j) * t(:j - 1, j)
    end do
  else if (job == 11) then
    do j = 1, n
      b(j) = (b(j) - dot_product(t(:j - 1, j), b(:j - 1))) / t(j, j)
    end do
  else
    error stop 'dtrsl: unsupported job'
  end if
end subroutine

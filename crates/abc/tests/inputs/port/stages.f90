program stages
  use abc_port
  implicit none
  integer, parameter :: n = 256
  real(8) :: draws(n), sums(4)
  integer :: pass, i
  do pass = 1, 3
    draws = [(abc_random(7_8, int(i, 8), int(pass, 8)), i = 1, n)]
    call abc_checkpoint('draws', draws)
    call sum_blocks(draws, sums)
    call abc_checkpoint('sums', sums)
  end do
  print '(a, es24.16)', 'last', sums(4)
end program

! A tree reduction, in the same order as a CUDA thread block's.
subroutine sum_blocks(draws, sums)
  real(8) :: draws(64, 4), sums(4), partial(64)
  do j = 1, 4
    partial = draws(:, j)
    do level = 5, 0, -1
      partial(:2**level) = partial(:2**level) + partial(2**level + 1:2**(level + 1))
    end do
    sums(j) = partial(1)
  end do
end subroutine

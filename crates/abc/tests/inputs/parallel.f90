program parallel
  real :: grid(96, 96)
  integer :: i, j, total
  total = 0
  !$omp parallel do reduction(+:total) private(j) num_threads(3)
  do i = 1, 96
    do j = 1, 96
      grid(i, j) = 0.1 * i + j
      total = total + i * j
    end do
  end do
  print *, total, sum(grid)
end program

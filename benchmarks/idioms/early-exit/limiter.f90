! A range check that returns at once, unless it has to clamp the value and report it.
subroutine limit_value(value, limit, cell)
  implicit none
  real(8) :: value, limit
  integer :: cell
  if (abs(value) <= limit) return
  print '(a, i0, a, es12.4)', 'cell ', cell, ' is out of range: ', value
  print '(a, es12.4, a, es12.4)', 'limit: ', limit, ', excess: ', abs(value) - limit
  if (abs(value) > 1d6 * limit) then
    print '(a, i0, a, es12.4)', 'cell ', cell, ' diverged, by a factor of ', value / limit
    error stop
  end if
  value = sign(limit, value)
end subroutine

subroutine advance_cells(n, u, source, limit)
  implicit none
  integer :: n, i
  real(8) :: u(n), source(n), limit
  do i = 1, n
    u(i) = 0.5d0 * u(i) + source(i)
#ifdef BY_HAND
    if (abs(u(i)) <= limit) cycle
#endif
    call limit_value(u(i), limit, i)
  end do
end subroutine

program main
  implicit none
  real(8) :: u(1500) = 0, source(1500)
  integer :: repetition
  call random_init(.true., .true.)
  call random_number(source)
  u(7) = 100
  do repetition = 1, 16000
    !dir$ noinline
    call advance_cells(1500, u, source, 10d0)
  end do
  print '(z16)', iparity(transfer(u, [0_8]))
end program

! The Tower of Hanoi, as a recursive subroutine with arguments by reference.
recursive subroutine move_tower(n, from, to, spare, arrivals)
  implicit none
  integer :: n, from, to, spare
  integer(8) :: arrivals(3)
  if (n == 0) return
#ifdef BY_HAND
  if (n > 1) then
    if (n > 2) call move_tower(n - 2, from, to, spare, arrivals)
    arrivals(spare) = arrivals(spare) + (n - 1)
    if (n > 2) call move_tower(n - 2, to, spare, from, arrivals)
  end if
  arrivals(to) = arrivals(to) + n
  if (n > 1) then
    if (n > 2) call move_tower(n - 2, spare, from, to, arrivals)
    arrivals(to) = arrivals(to) + (n - 1)
    if (n > 2) call move_tower(n - 2, from, to, spare, arrivals)
  end if
#else
  call move_tower(n - 1, from, spare, to, arrivals)
  arrivals(to) = arrivals(to) + n
  call move_tower(n - 1, spare, to, from, arrivals)
#endif
end subroutine

program main
  implicit none
  integer(8) :: arrivals(3) = 0
  integer :: repetition
  do repetition = 1, 270
    call move_tower(15 + mod(repetition, 2), 1, 2, 3, arrivals)
  end do
  print *, arrivals
end program

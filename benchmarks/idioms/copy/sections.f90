! Concatenates fields of a run-time length, by array section assignment.
subroutine join_fields(n, source, starts, lengths, line)
  implicit none
  integer :: n, starts(n), lengths(n), i, from, to, length
  integer(1) :: source(*), line(*)
  to = 1
  do i = 1, n
    from = starts(i)
    length = lengths(i)
#ifdef BY_HAND
    if (length >= 8 .and. length <= 16) then
      line(to:to + 7_8) = source(from:from + 7_8)
      line(to + length - 8_8:to + length - 1_8) = source(from + length - 8_8:from + length - 1_8)
    else if (length >= 4 .and. length < 8) then
      line(to:to + 3_8) = source(from:from + 3_8)
      line(to + length - 4_8:to + length - 1_8) = source(from + length - 4_8:from + length - 1_8)
    else
      line(to:to + length - 1) = source(from:from + length - 1)
    end if
#else
    line(to:to + length - 1) = source(from:from + length - 1)
#endif
    to = to + length
  end do
end subroutine

program main
  implicit none
  integer(1) :: source(1000)
  integer(1) :: line(12000) = 0
  integer :: starts(1000), lengths(1000), i, repetition
  do i = 1, 1000
    source(i) = int(97 + mod(i * i, 23), 1)
    starts(i) = 1 + mod(i * 389, 980)
    lengths(i) = 4 + mod(i * i, 9)
  end do
  do repetition = 1, 19000
    !dir$ noinline
    call join_fields(1000, source, starts, lengths, line)
  end do
  print *, sum([(int(i, 8) * line(i), i = 1, size(line))])
end program

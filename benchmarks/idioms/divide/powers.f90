! A table of modular powers: a recurrence through a signed remainder.
subroutine tabulate_powers(n, base, modulus, powers)
  implicit none
  integer :: n, base, modulus, powers(n), i, power
#ifdef BY_HAND
  integer(8) :: multiplier
  integer :: shift
  if (modulus > 1 .and. base >= 0) then
    shift = 63 - leadz(modulus - 1)
    multiplier = shiftl(1_8, shift) / modulus + 1
    power = 1
    do i = 1, n
      power = power * base
      power = power - int(shiftr(power * multiplier, iand(shift, 63))) * modulus
      powers(i) = power
    end do
    return
  end if
#endif
  power = 1
  do i = 1, n
    power = mod(power * base, modulus)
    powers(i) = power
  end do
end subroutine

program main
  implicit none
  integer :: powers(2000), repetition
  integer(8) :: checksum = 0
  do repetition = 1, 8900
    !dir$ noinline
    call tabulate_powers(2000, 20000 + mod(repetition, 9999), 40961, powers)
    checksum = checksum + powers(2000)
  end do
  print *, checksum, sum(powers)
end program

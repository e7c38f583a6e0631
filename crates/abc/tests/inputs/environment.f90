! Calls ieee_module.f90 where a spurious exception or another rounding would show.
program environment
  use ieee_module
  use ieee_arithmetic
  real(8) :: a(100), b(100)
  logical :: raised(3)
  a = 1
  b = 2
  b(5) = 0
  call divide(a, b, 100)
  call ieee_get_flag(ieee_usual, raised)
  call ieee_set_rounding_mode(ieee_down)
  print *, raised, nearest_whole(a(1))
end program

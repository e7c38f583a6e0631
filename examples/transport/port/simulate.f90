! Replaces ../simulate.f90: it calls the launcher that `abc port cuda` generates.
subroutine simulate(particles)
  implicit none
  integer, intent(in) :: particles
  call history_launch(1, particles)
end subroutine

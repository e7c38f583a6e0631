subroutine simulate(particles)
  implicit none
  integer, intent(in) :: particles
  integer :: particle
  do particle = 1, particles
    call history(particle)
  end do
end subroutine

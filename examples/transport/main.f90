! Reads the particle count, the seed and the layer count, and then for each layer its thickness,
! absorption and scattering cross sections, and nuclear mass.
program transport
  use slab
  implicit none
  integer :: particles, k
  real(8) :: thickness

  read *, particles, seed, layers
  allocate (edge(0:layers), materials(layers))
  allocate (absorbed(layers), track(layers), source=0_8)
  edge(0) = 0
  do k = 1, layers
    read *, thickness, materials(k)
    edge(k) = edge(k - 1) + thickness
  end do

  call simulate(particles)

  print '(a, i12)', 'reflected      ', reflected, 'transmitted    ', transmitted
  print '(a, i12)', 'max collisions ', max_collisions
  do k = 1, layers
    print '(a, i3, a, i12, a, f12.8)', 'layer', k, ': absorbed', absorbed(k), ', track per particle', &
      track(k) / ticks_per_cm / particles
  end do
  ! Without scattering, the beam attenuates exponentially.
  if (all(materials%scattering == 0)) print '(a, f14.1)', 'in theory, transmitted', &
    particles * exp(-sum(materials%absorption * (edge(1:) - edge(:layers - 1))))
end program

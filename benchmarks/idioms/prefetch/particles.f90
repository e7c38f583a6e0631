! Interpolates a 32 MB field at particles. Fortran has no prefetch intrinsic, so the hand version
! gathers a batch in a short loop, whose cache misses overlap, before it computes.
subroutine push_particles(n, cells, field, velocities)
  implicit none
  integer :: n, cells(n), i
  real(8) :: field(*), velocities(n), force
#ifdef BY_HAND
  real(8) :: forces(0:255)
  integer :: k
#endif
  do i = 1, n
#ifdef BY_HAND
    if (iand(i - 1, 255) == 0) then
      do k = 0, min(255, n - i)
        forces(k) = field(cells(i + k))
      end do
    end if
    force = forces(iand(i - 1, 255))
#else
    force = field(cells(i))
#endif
    if (force > 0.5d0) then
      velocities(i) = velocities(i) + exp(-force)
    else
      velocities(i) = velocities(i) * 0.5d0
    end if
  end do
end subroutine

program main
  implicit none
  integer, parameter :: n = 2**18, cell_count = 2**22
  real(8), save :: field(cell_count), velocities(n)
  integer, save :: cells(n), i, repetition
  call random_init(.true., .true.)
  call random_number(velocities)
  cells = 1 + int(velocities * cell_count)
  do i = 1, cell_count
    field(i) = iand(i, 7) * 0.14d0
  end do
  do repetition = 1, 8
    !dir$ noinline
    call push_particles(n, cells, field, velocities)
  end do
  print *, sum(velocities)
end program

! Monte Carlo transport of monoenergetic neutrons, at normal incidence on a layered slab.
module slab
  implicit none
  ! Track lengths are accumulated in fixed point, so that their sum does not depend on its order.
  real(8), parameter :: ticks_per_cm = 2d0**20

  type material
    ! Macroscopic cross sections in 1/cm, and the nucleus's mass in neutron masses.
    real(8) :: absorption, scattering, mass
  end type

  integer(8) :: seed
  integer :: layers
  ! Layer k lies between edge(k - 1) and edge(k).
  real(8), allocatable :: edge(:)
  type(material), allocatable :: materials(:)

  integer(8) :: reflected = 0, transmitted = 0
  integer(8), allocatable :: absorbed(:), track(:)
  integer :: max_collisions = 0
end module

! A GPU's log and cos differ from a CPU's in the last bit. These use only + - * and /.
module portable_math
  implicit none
contains

  pure real(8) function portable_log(x)
    real(8), intent(in) :: x
    integer(8), parameter :: half_root = int(z'3FE6A09E667F3BCD', 8)
    integer(8) :: bits, power
    real(8) :: s, series
    integer :: k
    ! EQUIVALENCE, since flang's TRANSFER is a runtime call that would dominate the run time.
    equivalence (s, bits)
    s = x
    power = shifta(bits - half_root, 52)
    bits = bits - shiftl(power, 52)
    s = (s - 1) / (s + 1)
    series = 0
    do k = 21, 1, -2
      series = series * (s * s) + 2d0 / k
    end do
    portable_log = power * 0.6931471805599453d0 + s * series
  end function

  ! Cosine of an angle between 0 and pi, computed as the sine of its complement.
  pure real(8) function portable_cos(angle)
    real(8), intent(in) :: angle
    real(8) :: x, series
    integer :: k
    x = 1.5707963267948966d0 - angle
    series = 1
    do k = 20, 2, -2
      series = 1 - series * (x * x) * (1d0 / (k * (k + 1)))
    end do
    portable_cos = x * series
  end function

end module

! Tracks one neutron until it is absorbed or leaves the slab.
subroutine history(particle)
  use abc_port
  use portable_math
  use slab
  implicit none
  integer, intent(in) :: particle
  type(abc_stream) :: stream
  real(8) :: x, mu, total, flight, to_edge, mu_cm, mu_lab, azimuth
  integer :: k, collisions

  stream = abc_stream(seed, particle)
  x = 0
  mu = 1
  k = 1
  collisions = 0
  do
    total = materials(k)%absorption + materials(k)%scattering
    flight = -portable_log(abc_uniform(stream)) / total
    to_edge = abs((edge(merge(k, k - 1, mu > 0)) - x) / mu)
    track(k) = track(k) + int(min(flight, to_edge) * ticks_per_cm, 8)
    if (to_edge <= flight) then
      x = edge(merge(k, k - 1, mu > 0))
      k = k + merge(1, -1, mu > 0)
      if (k < 1) reflected = reflected + 1
      if (k > layers) transmitted = transmitted + 1
      if (k < 1 .or. k > layers) exit
      cycle
    end if
    x = x + flight * mu
    collisions = collisions + 1
    if (abc_uniform(stream) * total < materials(k)%absorption) then
      absorbed(k) = absorbed(k) + 1
      exit
    end if
    ! Scattering is isotropic about the centre of mass.
    mu_cm = 2 * abc_uniform(stream) - 1
    mu_lab = (1 + materials(k)%mass * mu_cm) / sqrt(1 + materials(k)%mass * (materials(k)%mass + 2 * mu_cm))
    azimuth = 3.141592653589793d0 * abc_uniform(stream)
    mu = mu * mu_lab + sqrt(max((1 - mu * mu) * (1 - mu_lab * mu_lab), 0d0)) * portable_cos(azimuth)
  end do
  max_collisions = max(max_collisions, collisions)
end subroutine

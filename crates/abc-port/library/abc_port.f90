! Random numbers and checkpoints for a program that is being ported. abc_port.h is the equivalent
! for C and CUDA.
module abc_port
  use, intrinsic :: iso_fortran_env, only: int64, real64
  implicit none
  private
  public :: abc_stream, abc_random, abc_uniform, abc_checkpoint

  ! The random number stream of one item, such as a particle: stream = abc_stream(seed, item).
  type abc_stream
    integer(int64) :: seed, item
    integer(int64) :: drawn = 0
  end type

contains

  ! Returns element `draw` (zero-based) of the item's stream, uniform on the open interval (0, 1).
  ! It uses the first 52 bits of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
  pure real(real64) function abc_random(seed, item, draw)
    integer(int64), intent(in) :: seed, item, draw
    integer(int64), parameter :: low_mask = 4294967295_int64
    ! Philox's multipliers minus 2**32, so that no signed product overflows.
    integer(int64), parameter :: m0 = -766435501_int64, m1 = -845247145_int64
    integer(int64) :: c0, c1, c2, c3, k0, k1, p0, p1, high0
    integer :: round
    c0 = iand(draw, low_mask); c1 = shiftr(draw, 32)
    c2 = iand(item, low_mask); c3 = shiftr(item, 32)
    k0 = iand(seed, low_mask); k1 = shiftr(seed, 32)
    do round = 1, 10
      p0 = m0 * c0
      p1 = m1 * c2
      high0 = shifta(p0, 32) + c0
      c0 = iand(ieor(ieor(shifta(p1, 32) + c2, c1), k0), low_mask)
      c2 = iand(ieor(ieor(high0, c3), k1), low_mask)
      c1 = p1
      c3 = p0
      k0 = k0 + 2654435769_int64
      k1 = k1 + 3144134277_int64
    end do
    abc_random = (real(ior(shiftl(c0, 20), shiftr(iand(c1, low_mask), 12)), real64) + 0.5_real64) * 2.0_real64**(-52)
  end function

  ! Returns the stream's next number. Call it once per statement: evaluation order is unspecified.
  real(real64) function abc_uniform(stream)
    type(abc_stream), intent(inout) :: stream
    abc_uniform = abc_random(stream%seed, stream%item, stream%drawn)
    stream%drawn = stream%drawn + 1
  end function

  ! Under `abc port check`, compares `array` with the port's checkpoint of the same name.
  ! Otherwise it does nothing.
  subroutine abc_checkpoint(name, array)
    character(*), intent(in) :: name
    class(*), intent(in) :: array(..)
  end subroutine

end module

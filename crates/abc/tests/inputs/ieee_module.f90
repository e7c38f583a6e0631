! Code whose result depends on the floating-point environment.
module ieee_module
contains
  subroutine divide(a, b, n)
    real(8) :: a(n), b(n)
    do i = 1, n
      if (b(i) > 0) a(i) = a(i) / b(i)
    end do
  end subroutine

  real(8) function nearest_whole(x)
    real(8) :: x
    nearest_whole = anint(x)
  end function
end module

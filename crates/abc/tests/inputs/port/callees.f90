! Loop bodies in which the value of `variant` decides whether two items access the same element.
module helpers
contains
  subroutine update_range(x, count)
    integer :: count
    real :: x(count)
    do k = 1, count
      x(k) = 2 * x(k) + k
    end do
  end subroutine

  subroutine update_column_2(x, rows, i)
    integer :: rows
    real :: x(rows, 2)
    x(i, 2) = 2 * x(i, 2) + i
  end subroutine
end module

subroutine columns(i, a, variant)
  use helpers
  integer :: variant
  real :: a(9, 20)
  call update_range(a(1, 2 * i), variant)
end subroutine

subroutine rows(i, a, variant)
  use helpers
  integer :: variant
  real :: a(9, 20)
  do k = 1, 3
    call update_column_2(a(1 + variant * (k - 1), k - variant * (k - 1)), 9, i)
  end do
end subroutine

subroutine reshaped(i, a, variant)
  use helpers
  integer :: variant
  real :: a(9, 20)
  a(i, 2) = 3 * a(i, 2)
  call update_column_2(a, variant, i)
end subroutine

subroutine sliding(i, a, variant)
  use helpers
  integer :: variant
  real :: a(9, 20)
  call update_column_2(a(9 - variant * i, 1), 9, i)
end subroutine

subroutine remapped(i, a, variant)
  integer :: variant
  real, target :: a(180)
  real, pointer :: view(:, :)
  view(1:17 - variant * i, 1:2) => a
  view(i, 2) = 2 * view(i, 2) + i
end subroutine

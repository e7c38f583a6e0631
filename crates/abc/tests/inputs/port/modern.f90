module world
  use, intrinsic :: iso_c_binding
  implicit none
  type cell
    real(8) :: mass
    character(3) :: tag = 'new'
    real, allocatable :: flux(:, :)
    logical(1) :: alive = .true.
  end type
  type node
    integer :: key
    type(node), pointer :: next => null()
  end type
  type shape
    integer :: sides
  end type
  type, extends(shape) :: square
    real :: side
  end type
  type pair
    real(8) :: weight
    integer(2) :: id
  end type

  integer(1) :: tiny = 1
  integer(16) :: huge_integer = 2
  real(2) :: half = 1
  real(10) :: long = 1
  complex :: z = (1, 2)
  complex(10) :: wide = (1, 1)
  character(kind=4, len=2) :: glyphs = 4_'ab'
  character(:), allocatable :: title
  type(cell) :: cells(-1:1)
  type(node), pointer :: head => null()
  class(shape), allocatable :: figure
  type(pair) :: bank(4)
  real(8), allocatable :: field(:, :), resized(:)
  integer :: words(4) = 0
  integer(2) :: halves(2)
  equivalence (words(2), halves)
  procedure(twice), pointer :: action => null()
contains
  real function twice(x)
    real, intent(in) :: x
    twice = 2 * x
  end function

  subroutine kinds(label, scale, extra)
    character(*), intent(inout) :: label(2)
    real(8), value :: scale
    integer, optional :: extra
    tiny = tiny + 1_1
    huge_integer = huge_integer * 3037000500_16
    half = -half
    long = long / 3
    z = z * cmplx(scale, 1)
    wide = wide / 7
    glyphs = glyphs(2:2) // glyphs(1:1)
    halves(2) = halves(2) + 1_2
    label(2)(2:3) = label(1)
    if (present(extra)) extra = extra + 1
  end subroutine

  subroutine section(a, low, b)
    real(8), intent(inout) :: a(0:, :)
    integer, intent(in) :: low
    real(8), intent(out) :: b(low:low + 2, 2)
    integer :: i, j
    do j = 1, 2
      do i = 0, 2
        a(i, j) = a(i, j) + i + 10 * j
        b(low + i, j) = a(i, j) * field(-1, 2)
      end do
    end do
  end subroutine

  subroutine update_cells(step)
    integer, intent(in) :: step
    cells(0)%flux(2, 1) = cells(0)%flux(2, 1) + step
    cells(1)%mass = cells(1)%mass + 1
    cells(-1)%tag = 'old'
    cells(-1)%alive = step < 2
  end subroutine

  subroutine grow(step, history, f)
    integer, intent(in) :: step
    real, allocatable, intent(inout) :: history(:)
    procedure(twice) :: f
    type(node), pointer :: new
    allocate (new)
    new = node(step, head)
    head => new
    if (step == 3) then
      new => head%next%next
      deallocate (new)
      nullify (head%next%next)
    end if
    if (allocated(resized)) deallocate (resized)
    allocate (resized(0:step + 1))
    resized(0) = action(f(1.5))
    history = [history, real(step)]
    title = title // '!'
    select type (figure)
    type is (square)
      figure%side = figure%side + 1
    end select
  end subroutine

  function ramp(n) result(values)
    integer, intent(in) :: n
    integer :: values(n), i
    values = [(i * i, i = 1, n)]
  end function

  function allocate_values(n) result(values)
    integer, intent(in) :: n
    real, allocatable :: values(:)
    allocate (values(n), source=0.5)
  end function

  subroutine deposit(step)
    integer, intent(in) :: step
    integer :: i
    do i = 1, 4
      bank(i) = pair(0.1d0 * i * step, int(i, 2))
    end do
  end subroutine

  recursive integer function depth(n) result(count)
    integer, intent(in) :: n
    count = 0
    if (n > 0) count = depth(n - 1) + 1
  end function
end module

program main
  use world
  implicit none
  character(4) :: label(2) = ['abcd', 'efgh']
  real(8) :: b(3, 2)
  real, allocatable :: history(:)
  integer :: step, extra, i
  allocate (field(-1:5, 2:4), cells(0)%flux(2, 2))
  allocate (figure, source=square(4, 1.0))
  field = reshape([(i, i = 1, 21)], [7, 3])
  cells(0)%flux = 1
  cells%mass = 0
  title = 'go'
  history = [1.0]
  extra = 0
  action => twice
  do step = 1, 3
    call kinds(label, 0.5d0 * step)
    call kinds(label, 2d0, extra)
    call section(field(5:1:-2, 3:), step, b)
    call update_cells(step)
    call grow(step, history, twice)
    call deposit(step)
    print *, ramp(step), allocate_values(step), depth(step)
  end do
  print *, sum(b), history, title, label
end program

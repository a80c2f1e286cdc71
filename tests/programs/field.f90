! Fortran values: arrays that start at 1 and elsewhere, and a derived type.
program field
  implicit none
  type cell
    integer :: id
    real :: heat
  end type
  type(cell) :: probe
  real :: plane(2, 3)
  integer, allocatable :: long(:)
  integer :: i, steps
  allocate(long(-5:99994))
  long = [(2 * i, i = -5, 99994)]
  plane = reshape([(real(i), i = 1, 6)], [2, 3])
  probe = cell(7, 1.5)
  steps = 3
  print *, steps, probe%id, plane(1, 1), long(0) ! ready
end program

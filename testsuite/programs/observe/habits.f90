! Three bad habits: a serial `kernels` region, an array that crosses the bus on every step, and data left mapped.
module fields
  real(8), allocatable :: pressure(:)
  real(8) :: forgotten(1000)
end module

program habits
  use fields
  implicit none
  integer :: step
  allocate (pressure(100000), source=1d0)
  !$acc enter data copyin(forgotten)
  do step = 1, 5
    call smooth(pressure, size(pressure))
  end do
  if (abs(pressure(size(pressure)) - 1) > 1d-12) error stop
contains
  subroutine smooth(a, n)
    integer :: n, i
    real(8) :: a(n)
    !$acc kernels copy(a) copyin(n)
    do i = 2, n
      a(i) = (a(i - 1) + a(i)) / 2
    end do
    !$acc end kernels
  end subroutine
end program

! A struct is copied without the array that its member points to.
program main
  implicit none
  type holder
    real(8), allocatable :: values(:)
  end type
  type(holder) :: list
  integer :: i
  allocate(list%values(1000))
  !$acc data copyin(list)
#ifdef FIXED
  !$acc parallel loop copyout(list%values)
#else
  !$acc parallel loop
#endif
  do i = 1, 1000
    list%values(i) = i ! expect host-pointer: writes 8 bytes
  end do
  !$acc end data
end program

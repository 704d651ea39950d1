! A struct keeps a pointer to data that has left the device.
program main
  implicit none
  type holder
    real(8), pointer :: values(:)
  end type
  type(holder) :: list
  real(8), target :: data(100) = 0
  real(8) :: first
  list%values => data
  !$acc enter data copyin(data)
  !$acc enter data copyin(list)
  !$acc enter data attach(list%values)
#ifndef FIXED
  !$acc exit data delete(data)
#endif
  !$acc serial present(list) copyout(first)
  first = list%values(3) ! expect use-after-free: reads 8 bytes at offset 16
  !$acc end serial
  !$acc exit data delete(data, list)
  stop int(first), quiet=.true.
end program

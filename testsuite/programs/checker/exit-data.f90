! Data enters the device and never leaves.
program main
  implicit none
  integer :: a(100) = 0
  !$acc enter data copyin(a) ! expect still-mapped: 400 bytes
#ifdef FIXED
  !$acc exit data delete(a)
#endif
end program

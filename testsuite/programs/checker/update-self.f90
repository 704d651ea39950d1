! The results stay on the device until it frees them.
program main
  implicit none
  integer :: a(1000), i
  !$acc data create(a)
  !$acc parallel loop
  do i = 1, 1000
    a(i) = i ! expect unread-result: offset 0 of
  end do
#ifdef FIXED
  !$acc update self(a)
#endif
  !$acc end data
end program

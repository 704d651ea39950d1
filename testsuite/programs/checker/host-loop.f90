! A loop has lost its directive, and the end of the data region wipes out its results.
program main
  implicit none
  integer :: a(1000), i
  !$acc data copyout(a) ! expect host-overwritten: brings memory that was never written
#ifdef FIXED
  !$acc parallel loop
#endif
  do i = 1, 1000
    a(i) = i
  end do
  !$acc end data
end program

! The host changes its copy of what a kernel wrote, between two kernels.
program main
  implicit none
  integer :: a(1000) = 0, b(1000), i
  !$acc data create(a) copyout(b)
  !$acc parallel loop
  do i = 1, 1000
    a(i) = i
  end do
#ifdef FIXED
  !$acc serial
  a(11) = -1
  !$acc end serial
#else
  a(11) = -1
#endif
  !$acc parallel loop
  do i = 1, 1000
    b(i) = 2 * a(i) ! expect diverged: offset 40 of
  end do
  !$acc end data
end program

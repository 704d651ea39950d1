! `copyout` stands where `copy` was meant.
program main
  implicit none
  real :: a(1000) = 0
  integer :: i
#ifdef FIXED
  !$acc parallel loop copy(a)
#else
  !$acc parallel loop copyout(a)
#endif
  do i = 1, 1000
    a(i) = a(i) + 1 ! expect uninitialized: offset 0 of
  end do
end program

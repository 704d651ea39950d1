! All threads add to one total.
program main
  implicit none
  real(8) :: a(1000), total = 0
  integer :: i
  a = [(i, i = 1, 1000)]
#ifdef FIXED
  !$acc parallel loop copyin(a) reduction(+:total)
#else
  !$acc parallel loop copyin(a) copy(total)
#endif
  do i = 1, 1000
    total = total + a(i) ! expect race: `reduction`
  end do
end program

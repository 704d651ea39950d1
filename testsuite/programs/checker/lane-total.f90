! Each lane adds to its own copy of `total`, so there is no race in memory.
program main
  implicit none
  real(8) :: matrix(100, 100) = 1, totals(100), total
  integer :: i, j
  !$acc parallel loop gang copyin(matrix) copyout(totals) private(total)
  do i = 1, 100
    total = 0
#ifdef FIXED
    !$acc loop vector reduction(+:total)
#else
    !$acc loop vector
#endif
    do j = 1, 100
      total = total + matrix(j, i) ! expect race: nothing combines their parts
    end do
    totals(i) = total
  end do
end program

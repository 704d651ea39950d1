! The lanes of one warp count into the same bins, and all happen to store the same number.
program main
  implicit none
  integer :: keys(32), bins(0:3) = 0, i
  keys = [(mod(i, 4), i = 1, 32)]
  !$acc parallel loop vector copyin(keys) copy(bins)
  do i = 1, 32
#ifdef FIXED
    !$acc atomic
#endif
    bins(keys(i)) = bins(keys(i)) + 1 ! expect race: vector lanes use the same memory
  end do
end program

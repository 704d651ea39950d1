! The gangs share one scratch array.
program main
  implicit none
  integer :: scratch(0:49), out(12), i, k
#ifdef FIXED
  !$acc parallel loop gang copyout(out) private(scratch)
#else
  !$acc parallel loop gang copyout(out) create(scratch)
#endif
  do i = 1, 12
    !$acc loop seq
    do k = 0, 49
      scratch(k) = i + k ! expect race: gangs use the same memory
    end do
    out(i) = 0
    !$acc loop seq
    do k = 0, 49
      out(i) = out(i) + scratch(mod(7 * k + i, 50))
    end do
  end do
end program

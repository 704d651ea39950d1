! One queue reads what another writes.
program main
  implicit none
  integer :: a(1000) = 1, b(1000), i
  !$acc data create(a) copyout(b)
  !$acc update device(a) async(1)
#ifdef FIXED
  !$acc wait(1) async(2)
#endif
  !$acc parallel loop async(2)
  do i = 1, 1000
    b(i) = a(i) ! expect queue-conflict: a copy to the device writes it on `async\(1\)`
  end do
  !$acc wait
  !$acc end data
end program

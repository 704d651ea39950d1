! The host changes one element after the upload.
program main
  implicit none
  real(8) :: a(1000) = 0, b(1000)
  integer :: i
  !$acc data copyin(a)
  a(501) = 2
#ifdef FIXED
  !$acc update device(a(501:501))
#endif
  !$acc parallel loop copyout(b)
  do i = 1, 1000
    b(i) = a(i) ! expect stale-data: reads 8 bytes at offset 4000
  end do
  !$acc end data
end program

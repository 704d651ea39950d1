! A `create` between two small uploads gets garbage, because libgomp merges them.
program main
  implicit none
  integer :: a(64) = 7001, b(64) = 7002, c(64) = 7003, i
#ifdef FIXED
  !$acc data copyin(a, b) copy(c)
#else
  !$acc data copyin(a) create(b) copy(c)
#endif
  !$acc parallel loop
  do i = 1, 64
    c(i) = c(i) + a(i) * b(i) ! expect uninitialized: 256 bytes
  end do
  !$acc end data
end program

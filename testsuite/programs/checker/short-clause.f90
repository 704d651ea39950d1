! The clause for `a` is too short, so the loop runs on into `b`, which libgomp put in the same block.
program main
  implicit none
  integer, parameter :: n = 1000
  real(8), allocatable :: a(:), b(:), total(:)
  integer :: i
  allocate(a(n), b(n), total(n), source=1d0)
#ifdef FIXED
  !$acc parallel loop copyin(a(1:n), b) copyout(total)
#else
  !$acc parallel loop copyin(a(1:n - 4), b) copyout(total)
#endif
  do i = 1, n
    total(i) = a(i) + b(i) ! expect out-of-bounds: reads 8 bytes at offset 7968 of .*7968 bytes
  end do
end program

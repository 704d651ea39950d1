! One worker calls a routine that needs them all. Passing it as an argument hides that from GCC.
module routines
contains
  subroutine fill(values)
    !$acc routine worker
    integer :: values(100), i
    !$acc loop worker ! expect barrier: not all threads reach a barrier
    do i = 1, 100
      values(i) = i
    end do
  end subroutine

  subroutine apply(routine, values)
    !$acc routine seq
    procedure(fill) :: routine
    integer :: values(100)
    call routine(values)
  end subroutine
end module

program main
  use routines
  implicit none
  integer :: a(100), i
  !$acc parallel num_workers(4) copy(a)
#ifdef FIXED
  call fill(a)
#else
  !$acc loop worker
  do i = 1, 1
    call apply(fill, a)
  end do
#endif
  !$acc end parallel
end program

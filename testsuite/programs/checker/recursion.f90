! A recursion steps over the number at which it should end.
module routines
contains
  recursive integer function descend(n) result(value)
    !$acc routine seq
    integer, value :: n
    value = 1
    if (n /= 0) value = 1000 / descend(n - 2) ! expect stack-overflow: limit the recursion
  end function
end module

program main
  use routines
  implicit none
  integer :: n
#ifdef FIXED
  n = 10
#else
  n = 11
#endif
  !$acc serial copy(n)
  n = descend(n)
  !$acc end serial
end program

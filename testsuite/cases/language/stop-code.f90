! A kernel's `stop` prints its code, even one that is known only at run time.
program stop_code
  integer :: i, a(100)
  a = [(i, i=1, 100)]
  !$acc parallel loop copyin(a)
  do i = 1, 100
    if (a(i) < 0) stop 'negative'
    if (a(i) == 77) stop a(i) + 100
  end do
end program

! A `kernels` region copies its scalars back, even one that is a literal in read-only memory.
program constant
  real :: a(10)
  call fill(a, 10)
contains
  subroutine fill(a, n)
    integer :: n, i
    real :: a(n)
    !$acc kernels copy(n)
    do i = 1, n
      a(i) = i
    end do
    !$acc end kernels
  end subroutine
end program

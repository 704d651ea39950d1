! What a kernel prints comes before what the host prints next, though C and Fortran buffer separately.
program print_order
  interface
    subroutine puts(text) bind(c)
      !$acc routine seq
      character :: text(*)
    end subroutine
  end interface
  !$acc parallel num_gangs(1)
  call puts('from the device' // achar(0))
  !$acc end parallel
  print *, 'from the host'
  flush (6)
end program

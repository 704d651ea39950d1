! What a kernel prints comes before what the host prints next, though C and Fortran buffer separately.
program print_order
  !$acc parallel
  print *, 'from the device'
  !$acc end parallel
  print *, 'from the host'
  flush (6)
end program

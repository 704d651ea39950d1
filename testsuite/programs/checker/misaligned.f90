! A number is read from the middle of a buffer of bytes.
program main
  use iso_c_binding
  implicit none
  character, target :: bytes(64) = achar(0)
  integer, volatile :: at
  integer :: offset, value
  integer, pointer :: word
#ifdef FIXED
  at = 9
#else
  at = 7
#endif
  offset = at
  !$acc serial copyin(bytes) copyout(value) private(word)
  call c_f_pointer(c_loc(bytes(offset)), word)
  value = word ! expect misaligned: offset 6 of
  !$acc end serial
  stop value, quiet=.true.
end program

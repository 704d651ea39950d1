! Timing and sizing shared by the Fortran workloads, as in workload.h.
module workload
  implicit none
  private
  public :: size_arg, measuring
  integer, parameter :: samples = 7
contains

  ! The problem size: the first argument, or the default.
  integer function size_arg(fallback)
    integer, intent(in) :: fallback
    character(16) :: argument
    size_arg = fallback
    if (command_argument_count() == 0) return
    call get_command_argument(1, argument)
    read (argument, *) size_arg
  end function

  ! `do while (measuring(NAME))` runs its body once to warm up, then SAMPLES times, and prints "NAME microseconds".
  logical function measuring(name)
    character(*), intent(in) :: name
    integer(8), save :: clock(0:samples + 1)
    integer, save :: round = 0
    integer(8) :: rate, ticks(samples)
    integer :: i
    call system_clock(clock(round), rate)
    round = mod(round + 1, samples + 2)
    measuring = round /= 0
    if (measuring) return
    ticks = clock(2:) - clock(1:samples)
    do i = 1, (samples - 1) / 2
      ticks(minloc(ticks, 1)) = huge(ticks)
    end do
    print '(a, 1x, f0.2)', name, 1d6 * minval(ticks) / rate
  end function
end module

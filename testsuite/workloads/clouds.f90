! Saturation adjustment from a weather model: each cell calls routines that iterate until they converge.
include 'workload.inc'

module moisture
  implicit none
  real(8), parameter :: heating = 2.5d6 / 1004
contains

  pure real(8) function saturation(temperature, pressure)
    !$acc routine seq
    !$omp declare simd
    real(8), value :: temperature, pressure
    saturation = 380.2d0 / pressure * exp(17.67d0 * (temperature - 273.15d0) / (temperature - 29.65d0))
  end function

  pure subroutine condense(temperature, pressure, water, adjusted, liquid)
    !$acc routine seq
    real(8), intent(in) :: temperature, pressure, water
    real(8), intent(out) :: adjusted, liquid
    real(8) :: vapour, change
    integer :: iteration
    adjusted = temperature
    liquid = 0
    if (water <= saturation(temperature, pressure)) return
    do iteration = 1, 20
      vapour = saturation(adjusted, pressure)
      change = (adjusted - temperature - heating * (water - vapour)) &
               / (1 + heating * vapour * 4302.645d0 / (adjusted - 29.65d0)**2)
      adjusted = adjusted - change
      if (abs(change) < 1d-8) exit
    end do
    liquid = (adjusted - temperature) / heating
  end subroutine
end module

program clouds
  use workload
  use moisture
  implicit none
  integer, parameter :: levels = 32
  real(8), allocatable, dimension(:, :) :: temperature, pressure, water, adjusted, liquid
  real(8) :: limit
  integer :: columns, i, k

  columns = size_arg(2**19)
  allocate (temperature(columns, levels))
  allocate (pressure, water, adjusted, liquid, mold=temperature)
  do k = 1, levels
    do i = 1, columns
      pressure(i, k) = 1d5 - 2.5d3 * k
      temperature(i, k) = 300 - 2 * k + 5 * sin(0.01d0 * i)
      water(i, k) = saturation(temperature(i, k), pressure(i, k)) * (1 + 0.3d0 * sin(0.05d0 * i + k) + 0.1d0 * sin(7d0 * i))
    end do
  end do

  !$acc data copyin(temperature, pressure, water) copyout(adjusted, liquid)
  do while (measuring('clouds'))
    !$acc parallel loop gang default(present)
    !$omp parallel do
    do k = 1, levels
      !$acc loop vector
      do i = 1, columns
        call condense(temperature(i, k), pressure(i, k), water(i, k), adjusted(i, k), liquid(i, k))
      end do
    end do
  end do
  !$acc end data

  ! What is not liquid is vapour, which is at most saturated, and exactly so in a cloud.
  do k = 1, levels
    do i = 1, columns
      limit = min(water(i, k), saturation(adjusted(i, k), pressure(i, k)))
      if (.not. abs(water(i, k) - liquid(i, k) - limit) < 1d-12) error stop 'wrong result'
      if (.not. abs(adjusted(i, k) - temperature(i, k) - heating * liquid(i, k)) < 1d-10) error stop 'wrong result'
    end do
  end do
end program

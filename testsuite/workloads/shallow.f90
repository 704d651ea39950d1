! A whole mini-application: a dam break in shallow water. Each step is seven small kernels, one with a reduction.
include 'workload.inc'

module basin
  implicit none
  real(8), parameter :: gravity = 9.81d0
  integer :: n
  ! The last index is depth, then momentum along x and along y.
  real(8), allocatable :: q(:, :, :), flux_x(:, :, :), flux_y(:, :, :), speed(:, :)
contains

  subroutine reflect_at_walls()
    integer :: i, c
    !$acc parallel loop collapse(2) present(q)
    !$omp parallel do collapse(2)
    do c = 1, 3
      do i = 1, n
        q(0, i, c) = merge(-1, 1, c == 2) * q(1, i, c)
        q(n + 1, i, c) = merge(-1, 1, c == 2) * q(n, i, c)
      end do
    end do
    !$acc parallel loop collapse(2) present(q)
    !$omp parallel do
    do c = 1, 3
      do i = 0, n + 1
        q(i, 0, c) = merge(-1, 1, c == 3) * q(i, 1, c)
        q(i, n + 1, c) = merge(-1, 1, c == 3) * q(i, n, c)
      end do
    end do
  end subroutine

  real(8) function stable_step()
    real(8) :: fastest
    integer :: i, j
    !$acc parallel loop collapse(2) present(q, speed)
    !$omp parallel do
    do j = 0, n + 1
      !$omp simd
      do i = 0, n + 1
        speed(i, j) = max(abs(q(i, j, 2)), abs(q(i, j, 3))) / q(i, j, 1) + sqrt(gravity * q(i, j, 1))
      end do
    end do
    fastest = 0
    !$acc parallel loop collapse(2) present(speed) reduction(max:fastest)
    !$omp parallel do reduction(max:fastest)
    do j = 1, n
      !$omp simd reduction(max:fastest)
      do i = 1, n
        fastest = max(fastest, speed(i, j))
      end do
    end do
    stable_step = 0.4d0 / fastest
  end function

  ! Rusanov's flux between each cell and its neighbour at (di, dj).
  subroutine find_flux(flux, di, dj)
    real(8), contiguous, intent(inout) :: flux(0:, 0:, :)
    integer, value :: di, dj
    real(8) :: here, there, fastest, pressure
    integer :: i, j
    !$acc parallel loop collapse(2) present(q, speed, flux)
    !$omp parallel do private(here, there, fastest, pressure)
    do j = di, n
      !$omp simd private(here, there, fastest, pressure)
      do i = dj, n
        here = q(i, j, 2 + dj) / q(i, j, 1)
        there = q(i + di, j + dj, 2 + dj) / q(i + di, j + dj, 1)
        fastest = max(speed(i, j), speed(i + di, j + dj))
        pressure = gravity * (q(i, j, 1)**2 + q(i + di, j + dj, 1)**2) / 2
        flux(i, j, 1) = ((here + fastest) * q(i, j, 1) + (there - fastest) * q(i + di, j + dj, 1)) / 2
        flux(i, j, 2) = ((here + fastest) * q(i, j, 2) + (there - fastest) * q(i + di, j + dj, 2) + di * pressure) / 2
        flux(i, j, 3) = ((here + fastest) * q(i, j, 3) + (there - fastest) * q(i + di, j + dj, 3) + dj * pressure) / 2
      end do
    end do
  end subroutine

  subroutine advance()
    real(8) :: dt
    integer :: i, j, c
    call reflect_at_walls()
    dt = stable_step()
    call find_flux(flux_x, 1, 0)
    call find_flux(flux_y, 0, 1)
    !$acc parallel loop collapse(3) present(q, flux_x, flux_y)
    !$omp parallel do collapse(2)
    do c = 1, 3
      do j = 1, n
        !$omp simd
        do i = 1, n
          q(i, j, c) = q(i, j, c) - dt * (flux_x(i, j, c) - flux_x(i - 1, j, c) + flux_y(i, j, c) - flux_y(i, j - 1, c))
        end do
      end do
    end do
  end subroutine
end module

program shallow
  use workload
  use basin
  implicit none
  real(8) :: volume
  integer :: step

  n = size_arg(1024)
  allocate (q(0:n + 1, 0:n + 1, 3), flux_x(0:n, 0:n, 3), flux_y(0:n, 0:n, 3), speed(0:n + 1, 0:n + 1), source=0d0)
  q(:, :, 1) = 1
  q(:n / 3, :n / 3, 1) = 2
  volume = sum(q(1:n, 1:n, 1))

  !$acc data copy(q) create(flux_x, flux_y, speed)
  do while (measuring('shallow'))
    do step = 1, 10
      call advance()
    end do
  end do
  !$acc end data

  ! The walls keep the water in, the problem is symmetric about the diagonal, and the water has moved.
  if (.not. abs(sum(q(1:n, 1:n, 1)) / volume - 1) < 1d-11) error stop 'wrong result: volume'
  if (maxval(abs(q(1:n, 1:n, 2) - transpose(q(1:n, 1:n, 3)))) > 1d-10) error stop 'wrong result: symmetry'
  if (maxval(abs(q(1:n, 1:n, 2))) < 1d-3 .or. maxval(q(1:n, 1:n, 1)) > 2.001d0) error stop 'wrong result: flow'
end program

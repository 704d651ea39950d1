/* A vibrating string, stepped in `kernels` regions that GCC parallelises by itself, over gangs only.
   It does so only when it sees the arrays' allocation, so the loop is a macro. */
#include "workload.h"

#define COURANT 0.25
#define LEAP(now, other)                                    \
  _Pragma("acc kernels present(u[:n + 2], v[:n + 2])")      \
  _Pragma("omp parallel for simd")                          \
  for (long i = 1; i <= n; i++)                             \
    other[i] = 2 * now[i] - other[i] + COURANT * (now[i - 1] - 2 * now[i] + now[i + 1]);

int main(int argc, char **argv) {
  long n = size_arg(argc, argv, 1 << 24);
  double *restrict u = calloc(n + 2, sizeof *u), *restrict v = calloc(n + 2, sizeof *v);
  /* A standing wave keeps its shape, and swings at a known frequency. */
  double phase = M_PI * (n / 3) / (n + 1), frequency = acos(1 - COURANT * (1 - cos(phase)));
  for (int i = 1; i <= n; i++) v[i] = (u[i] = sin(phase * i)) * cos(frequency);
#pragma acc data copy(u[:n + 2]) copyin(v[:n + 2])
  MEASURE("wave", 1, LEAP(u, v) LEAP(v, u));
  for (int i = 1; i <= n; i++) CHECK(close_to(u[i], sin(phase * i) * cos(2 * (SAMPLES + 1) * frequency), 1e-6));
}

/* OpenMP target: a triad and a dot product, over teams, threads and SIMD lanes. */
#include "workload.h"

static void triad(double *a, const double *b, const double *c, int n) {
#pragma omp target teams distribute parallel for simd
  for (int i = 0; i < n; i++) a[i] = b[i] + 0.5 * c[i];
}

static double dot(const double *a, const double *b, int n) {
  double sum = 0;
#pragma omp target teams distribute parallel for simd reduction(+ : sum) map(tofrom : sum)
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

int main(int argc, char **argv) {
  int n = size_arg(argc, argv, 1 << 25);
  double *a = calloc(n, sizeof *a), *b = noise_array(n, 1), *c = noise_array(n, 2), sum = 0;
#pragma omp target data map(from : a[:n]) map(to : b[:n], c[:n])
  MEASURE("target_stream", 1, (triad(a, b, c, n), sum = dot(a, b, n)));
  double expected = 0;
  for (int i = 0; i < n; i++) expected += (b[i] + 0.5 * c[i]) * b[i];
  CHECK(close_to(sum, expected, 1e-9) && close_to(a[n - 1], b[n - 1] + 0.5 * c[n - 1], 1e-15));
}

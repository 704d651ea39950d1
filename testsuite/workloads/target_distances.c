/* OpenMP target: each point's distance to its nearest centre, with teams around a parallel loop. */
#include "workload.h"

enum { CENTRES = 64, BLOCK = 1024 };

#pragma omp declare target
static double nearest(double x, double y, const double *centre) {
  double best = 2;
  for (int c = 0; c < CENTRES; c++) {
    double dx = x - centre[2 * c], dy = y - centre[2 * c + 1], squared = dx * dx + dy * dy;
    best = squared < best ? squared : best;
  }
  return sqrt(best);
}
#pragma omp end declare target

static void measure(const double *x, const double *y, const double *centre, double *distance, int n) {
#pragma omp target teams distribute
  for (int first = 0; first < n; first += BLOCK) {
    int end = first + BLOCK < n ? first + BLOCK : n;
#pragma omp parallel for simd
    for (int i = first; i < end; i++) distance[i] = nearest(x[i], y[i], centre);
  }
}

int main(int argc, char **argv) {
  int n = size_arg(argc, argv, 1 << 24);
  double *x = noise_array(n, 1), *y = noise_array(n, 2), *centre = noise_array(2 * CENTRES, 0);
  double *distance = calloc(n, sizeof *distance);
#pragma omp target data map(to : x[:n], y[:n], centre[:2 * CENTRES]) map(from : distance[:n])
  MEASURE("target_distances", 1, measure(x, y, centre, distance, n));
  for (int i = 0; i < n; i += 11) CHECK(close_to(distance[i], nearest(x[i], y[i], centre), 1e-12));
}

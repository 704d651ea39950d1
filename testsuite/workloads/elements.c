/* A small dense operator applied to each finite element: the parallel inner loop has only ten trips. */
#include "workload.h"

static void apply(const double *restrict stiffness, const int *restrict node, const double *restrict u,
                  double *restrict force, int elements, int order) {
#pragma acc parallel loop present(stiffness[:elements * order * order], node[:elements * order], u[:elements], \
                                  force[:elements * order])
#pragma omp parallel for
  for (int e = 0; e < elements; e++)
#pragma acc loop
#pragma omp simd
    for (int i = 0; i < order; i++) {
      double sum = 0;
#pragma acc loop seq
      for (int j = 0; j < order; j++) sum += stiffness[(e * order + j) * order + i] * u[node[e * order + j]];
      force[e * order + i] = sum;
    }
}

int main(int argc, char **argv) {
  /* The element's order is known only at run time, as it is in a real code. */
  int elements = size_arg(argc, argv, 1 << 20), order = argc > 2 ? atoi(argv[2]) : 10, unknowns = elements * order;
  int *node = malloc(unknowns * sizeof *node);
  for (int k = 0; k < unknowns; k++) node[k] = (k / order + (int)(200 * noise(k))) % elements;
  double *stiffness = noise_array(unknowns * order, 1), *u = noise_array(elements, 2);
  double *force = calloc(unknowns, sizeof *force);
#pragma acc data copyin(stiffness[:unknowns * order], node[:unknowns], u[:elements]) copyout(force[:unknowns])
  MEASURE("elements", 1, apply(stiffness, node, u, force, elements, order));
  for (int k = 0; k < unknowns; k++) {
    int first = k - k % order;
    double sum = 0;
    for (int j = first; j < first + order; j++) sum += stiffness[j * order + k % order] * u[node[j]];
    CHECK(close_to(force[k], sum, 1e-13));
  }
}

/* Diffusion along a line that MPI ranks divide among them. It prints each device's name and the final line's hash. */
#include <mpi.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 4096, STEPS = 50 };

static void exchange(double *line, int n, int rank, int ranks) {
  int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
#pragma acc update self(line[1:1])
#pragma acc update self(line[n:1])
  MPI_Sendrecv(&line[1], 1, MPI_DOUBLE, left, 0, &line[n + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  MPI_Sendrecv(&line[n], 1, MPI_DOUBLE, right, 1, &line[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
#pragma acc update device(line[0:1])
#pragma acc update device(line[n + 1:1])
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int n = POINTS / ranks;
  double *line = calloc(n + 2, sizeof *line), *next = calloc(n + 2, sizeof *next);
  for (int i = 1; i <= n; i++) line[i] = (rank * n + i) * 7919 % 1000;

#pragma acc data copy(line[:n + 2]) create(next[:n + 2])
  for (int step = 0; step < STEPS; step++) {
    exchange(line, n, rank, ranks);
#pragma acc parallel loop present(line[:n + 2], next[:n + 2])
    for (int i = 1; i <= n; i++) next[i] = (line[i - 1] + 2 * line[i] + line[i + 1]) / 4;
#pragma acc parallel loop present(line[:n + 2], next[:n + 2])
    for (int i = 1; i <= n; i++) line[i] = next[i];
  }

  static double whole[POINTS];
  MPI_Gather(&line[1], n, MPI_DOUBLE, whole, n, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  printf("device: %s\n", acc_get_property_string(0, acc_device_nvidia, acc_property_name));
  unsigned long hash = 0;
  for (size_t i = 0; i < sizeof whole; i++) hash = hash * 31 + ((unsigned char *)whole)[i];
  if (rank == 0) printf("result: %lx\n", hash);
  MPI_Finalize();
}

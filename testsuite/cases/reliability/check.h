/* What the reliability cases share. */
#include <assert.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

/* Adds up 0..n-1 on the device, through an array. */
static inline void check_device_works(int n) {
  long *values = malloc(n * sizeof *values), sum = 0;
  int on_device = 0;
  for (int i = 0; i < n; i++) values[i] = i;
#pragma acc parallel loop copyin(values[:n]) reduction(+ : sum) reduction(max : on_device)
  for (int i = 0; i < n; i++) {
    sum += values[i];
    on_device = acc_on_device(acc_device_nvidia);
  }
  assert(on_device && sum == (long)n * (n - 1) / 2);
  free(values);
}

/* Keeps a queue busy for some milliseconds. */
static inline void queue_work(int queue, double *array, int n) {
  for (int step = 0; step < 20; step++) {
#pragma acc parallel loop present(array[:n]) async(queue)
    for (int i = 0; i < n; i++) array[i] += 1;
  }
}

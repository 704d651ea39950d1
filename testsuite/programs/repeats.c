/* Repeats one small operation: `repeats (sync | async | malloc) COUNT`. */
#include <assert.h>
#include <openacc.h>
#include <stdlib.h>
#include <string.h>

static void add(double *array, int n, double step, int queue) {
#pragma acc parallel loop present(array[:n]) async(queue)
  for (int i = 0; i < n; i++) array[i] += step;
}

int main(int argc, char **argv) {
  assert(argc == 3);
  int count = atoi(argv[2]), n = 256, queue = strcmp(argv[1], "async") == 0 ? 1 : acc_async_sync;
  if (strcmp(argv[1], "malloc") == 0) {
    for (int k = 0; k < count; k++) acc_free(acc_malloc((1 + k % 8) << 20));
    return 0;
  }
  double *array = calloc(n, sizeof *array);
#pragma acc data copy(array[:n])
  {
    for (int k = 0; k < count; k++) add(array, n, k, queue);
#pragma acc wait
  }
  assert(array[n - 1] == count * (count - 1) / 2);
}

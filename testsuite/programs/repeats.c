/* Repeats one small operation: `repeats (sync | async | scalars | malloc) COUNT`. */
#include <assert.h>
#include <openacc.h>
#include <stdlib.h>
#include <string.h>

static void add(double *array, int n, double step, int queue) {
#pragma acc parallel loop present(array[:n]) async(queue)
  for (int i = 0; i < n; i++) array[i] += step;
}

/* Four scalars go to the device and come back. */
static void rotate(int k) {
  int a = k, b = k + 1;
  double c = k + 2, d = 0;
#pragma acc parallel copy(a, b, c, d) num_gangs(1)
  d = c, c = b, b = a, a = -1;
  assert(a == -1 && b == k && c == k + 1 && d == k + 2);
}

int main(int argc, char **argv) {
  assert(argc == 3);
  int count = atoi(argv[2]), n = 256, queue = strcmp(argv[1], "async") == 0 ? 1 : acc_async_sync;
  if (strcmp(argv[1], "malloc") == 0) {
    for (int k = 0; k < count; k++) acc_free(acc_malloc((1 + k % 8) << 20));
    return 0;
  }
  if (strcmp(argv[1], "scalars") == 0) {
    for (int k = 0; k < count; k++) rotate(k);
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

/* A short program that takes every path to the driver, and aborts on a wrong result. */
#include <assert.h>
#include <openacc.h>
#include <stdlib.h>

enum { N = 300000 };

static int offset = 5;
#pragma acc declare copyin(offset)

int main(void) {
  int *array = malloc(N * sizeof *array), count = 100;
  long sum = 0;
  for (int i = 0; i < N; i++) array[i] = i;
#pragma acc data copy(array[:N])
  {
#pragma acc parallel loop async(1) num_gangs(2)
    for (int i = 0; i < count; i++) array[i] += offset;
#pragma acc update self(array[:N]) async(2) wait(1)
    while (!acc_async_test(2)) acc_wait(2);
    assert(array[0] == 5 && array[N - 1] == N - 1);
    array[1] = 0;
#pragma acc update device(array[1:1]) async(1)
#pragma acc parallel loop reduction(+ : sum)
    for (int i = 0; i < count; i++) sum += array[i]++;
  }
  assert(sum == 99 * 50 + 500 - 6 && array[1] == 1);
}

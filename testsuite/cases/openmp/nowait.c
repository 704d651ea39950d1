/* Deferred target regions run in the order of their dependences, and are done after a taskwait. */
#include <assert.h>

int main(void) {
  int a = 1, b = 1;
#pragma omp parallel num_threads(2)
#pragma omp single
  {
    for (int step = 0; step < 5; step++) {
#pragma omp target nowait map(a) depend(inout : a)
      a = a * 2 + step;
#pragma omp target nowait map(b) depend(inout : b)
      b *= 3;
    }
#pragma omp taskwait
    assert(a == 58 && b == 243);
  }
}

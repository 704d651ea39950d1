/* GCC broadcasts the frame to the workers, and then lets worker 0 reuse the buffer with no barrier between. A GPU's
   timing hides that race, so ours must too. */
#include <assert.h>

#pragma acc routine worker
__attribute__((noinline, noclone)) void add(int *row, const int *step) {
#pragma acc loop worker
  for (int i = 0; i < 64; i++) row[i] += *step;
}

int main(void) {
  int row[64] = {0};
#pragma acc parallel num_workers(8) copy(row)
  {
    int steps[2] = {row[0] + 5, row[1] + 7};
    add(row, steps);
  }
  for (int i = 0; i < 64; i++) assert(row[i] == 5);
}

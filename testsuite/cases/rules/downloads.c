/* An asynchronous download of up to 64 KiB, or to the stack, has finished on return. Others do not block the host,
   and a queue does not test as idle until they have landed. */
#include "rules.h"

enum { SMALL = (64 << 10) / sizeof(int) };

static void finishes_on_return(int *a, int n) {
#pragma acc data create(a[:n])
  {
    dawdle(1);
    fill_on_device(a, n, n, 1);
#pragma acc update self(a[:n]) async(1)
    assert(all_are(a, n, n));
  }
}

int main(void) {
  int *heap = calloc(LARGE, sizeof *heap), stack[LARGE];
  finishes_on_return(heap, 1);
  finishes_on_return(heap, SMALL);
  finishes_on_return(stack, LARGE);

#pragma acc data create(heap[:LARGE])
  {
    /* The first large download sets up what later ones need, which may wait for the device. */
#pragma acc update self(heap[:LARGE]) async(1)
    int *gate = close_gate(1);
    fill_on_device(heap, LARGE, 7, 1);
#pragma acc update self(heap[:LARGE]) async(1)
    assert(!acc_async_test(1) && !acc_async_test_all());
    open_gate(gate);
    while (!acc_async_test(1)) {
    }
    assert(all_are(heap, LARGE, 7));
  }
}

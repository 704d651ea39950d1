/* Ways to keep a queue busy, so that what the runtime does meanwhile can be seen. */
#include <assert.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GATEKEEPER = 99, LARGE = 1 << 18 };

/* Stalls a queue until open_gate. Anything that waits for the queue before then hangs, and so fails the test. */
static inline int *close_gate(int queue) {
  int *gate = acc_malloc(sizeof *gate), closed = 0;
  acc_memcpy_to_device(gate, &closed, sizeof closed);
#pragma acc parallel deviceptr(gate) num_gangs(1) async(queue)
  while (!__atomic_load_n(gate, __ATOMIC_ACQUIRE)) {
  }
  return gate;
}

static inline void open_gate(int *gate) {
  static int open = 1;
  acc_memcpy_to_device_async(gate, &open, sizeof open, GATEKEEPER);
}

/* Keeps a queue busy for long enough that work which should wait for it, but does not, overtakes it. */
static inline void dawdle(int queue) {
  static int *counter;
  if (!counter) counter = acc_malloc(sizeof *counter);
  int *steps = counter;
#pragma acc parallel deviceptr(steps) num_gangs(1) async(queue)
  for (int i = 0; i < 50000; i++) __atomic_store_n(steps, i, __ATOMIC_SEQ_CST);
}

static inline void fill_on_device(int *array, int n, int value, int queue) {
#pragma acc parallel loop present(array[:n]) async(queue)
  for (int i = 0; i < n; i++) array[i] = value;
}

static inline int all_are(const int *array, int n, int value) {
  for (int i = 0; i < n; i++)
    if (array[i] != value) return 0;
  return 1;
}

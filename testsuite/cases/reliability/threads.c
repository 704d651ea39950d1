/* Sixteen host threads work at once, on shared and separate queues and devices. */
#include "check.h"

#include <pthread.h>

enum { THREADS = 16, STEPS = 40, N = 20000 };

static pthread_barrier_t ready;

static void *work(void *argument) {
  int self = (long)argument;
  /* A quarter are synchronous, a quarter share a queue, and the rest have their own. */
  int queue = self < 4 ? acc_async_sync : self < 8 ? 0 : self;
  acc_set_device_num(self % 2, acc_device_nvidia);
  int *array = calloc(N, sizeof *array);
  pthread_barrier_wait(&ready);
#pragma acc data copy(array[:N])
  for (int step = 1; step <= STEPS; step++) {
#pragma acc parallel loop present(array[:N]) async(queue)
    for (int i = 0; i < N; i++) array[i] += self + i;
    if (step % 8 == 0) {
#pragma acc update self(array[:N]) async(queue)
#pragma acc wait(queue)
      for (int i = 0; i < N; i++) assert(array[i] == step * (self + i));
    }
    acc_free(acc_malloc(step * 1000));
  }
  free(array);
  return NULL;
}

int main(void) {
  assert(acc_get_num_devices(acc_device_nvidia) == 2);
  pthread_t threads[THREADS];
  pthread_barrier_init(&ready, NULL, THREADS);
  for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

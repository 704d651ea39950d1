/* OpenACC code in a shared library, for other programs to call. */
#include <openacc.h>

/* Returns the context that OpenACC uses. */
void *start(void) {
  acc_init(acc_device_nvidia);
  return acc_get_current_cuda_context();
}

/* Queues a loop over the caller's device memory. */
void scale(int *array, int count, int factor) {
#pragma acc parallel loop deviceptr(array) async(1)
  for (int i = 0; i < count; i++) array[i] *= factor;
}

/* Likewise, on the caller's stream. */
void scale_on(void *stream, int *array, int count, int factor) {
  acc_set_cuda_stream(1, stream);
  scale(array, count, factor);
}

void stop(void) {
  acc_shutdown(acc_device_nvidia);
}

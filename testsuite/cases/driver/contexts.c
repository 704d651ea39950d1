/* Calls need cuInit and a current context, and a context's life is as the manual describes. */
#include "driver.h"

#include <pthread.h>

static void *use_without_context(void *unused) {
  CUdeviceptr memory;
  CHECK(current_context() == NULL);
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuMemAlloc(&memory, 4));
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuStreamSynchronize(NULL));
  return unused;
}

static int primary_is_active(void) {
  unsigned flags;
  int active;
  OK(cuDevicePrimaryCtxGetState(0, &flags, &active));
  return active;
}

int main(void) {
  int count, version;
  CUdevice device;
  CUcontext primary, again, own, popped;
  CUdeviceptr memory;
  OK(cuDriverGetVersion(&version));
  EXPECT(CUDA_ERROR_NOT_INITIALIZED, cuDeviceGetCount(&count));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuInit(1));
  OK(cuInit(0));
  OK(cuDeviceGetCount(&count));
  EXPECT(CUDA_ERROR_INVALID_DEVICE, cuDeviceGet(&device, count));

  EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuDevicePrimaryCtxRelease(0));
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  use_without_context(NULL);
  OK(cuDevicePrimaryCtxRetain(&again, 0));
  CHECK(again == primary);
  OK(cuCtxSetCurrent(primary));

  pthread_t thread;
  pthread_create(&thread, NULL, use_without_context, NULL);
  pthread_join(thread, NULL);

  OK(cuCtxCreate(&own, 0, 0));
  CHECK(current_context() == own);
  OK(cuCtxPushCurrent(primary));
  OK(cuCtxPopCurrent(&popped));
  CHECK(popped == primary);
  OK(cuCtxDestroy(own));
  CHECK(current_context() == primary);

  OK(cuDevicePrimaryCtxRelease(0));
  CHECK(primary_is_active());
  OK(cuDevicePrimaryCtxRelease(0));
  CHECK(!primary_is_active() && current_context() == primary);
  EXPECT(CUDA_ERROR_CONTEXT_IS_DESTROYED, cuMemAlloc(&memory, 4));
  OK(cuCtxSetCurrent(NULL));
  EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuCtxPopCurrent(&popped));
}

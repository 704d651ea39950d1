/* Streams are asynchronous, and ordered by the default stream and by events and by nothing else. */
#include "driver.h"

static void call_the_driver(CUstream stream, CUresult status, void *result) {
  CUdevice device;
  (void)stream;
  *(CUresult *)result = status == CUDA_SUCCESS ? cuCtxGetDevice(&device) : status;
}

int main(void) {
  CUcontext context;
  CUstream first, second, apart;
  CUevent start, end, untimed;
  CUdeviceptr number;
  sem_t gate;
  float elapsed;
  OK(cuInit(0));
  OK(cuCtxCreate(&context, 0, 0));
  CUfunction kernel = load_append();
  OK(cuStreamCreate(&first, CU_STREAM_DEFAULT));
  OK(cuStreamCreate(&second, CU_STREAM_DEFAULT));
  OK(cuStreamCreate(&apart, CU_STREAM_NON_BLOCKING));
  OK(cuEventCreate(&start, CU_EVENT_DEFAULT));
  OK(cuEventCreate(&end, CU_EVENT_DEFAULT));
  OK(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
  OK(cuMemAlloc(&number, 4));
  OK(cuMemsetD8(number, 0, 4));
  OK(cuEventRecord(start, first));
  OK(cuEventSynchronize(start));
  OK(cuEventQuery(end));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuEventElapsedTime(&elapsed, start, end));

  /* While `first` stalls, only the streams that nothing orders behind it can run. */
  hold(first, &gate);
  OK(append(kernel, number, 3, first));
  OK(append(kernel, number, 1, second));
  OK(cuStreamSynchronize(second));
  OK(append(kernel, number, 4, NULL));
  OK(append(kernel, number, 5, second));
  OK(cuEventRecord(end, second));
  OK(append(kernel, number, 2, apart));
  OK(cuStreamSynchronize(apart));
  OK(cuStreamWaitEvent(apart, end, 0));
  OK(append(kernel, number, 6, apart));
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(NULL));
  EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(apart));
  EXPECT(CUDA_ERROR_NOT_READY, cuEventElapsedTime(&elapsed, start, end));
  OK(cuStreamDestroy(first));
  sem_post(&gate);
  OK(cuCtxSynchronize());
  EXPECT(123456, read_number(number));
  OK(cuEventElapsedTime(&elapsed, start, end));
  CHECK(elapsed > 0);
  OK(cuEventRecord(untimed, second));
  OK(cuEventSynchronize(untimed));
  EXPECT(CUDA_ERROR_INVALID_HANDLE, cuEventElapsedTime(&elapsed, start, untimed));

  /* A queued copy reads pinned memory when its turn comes. */
  unsigned *pinned;
  OK(cuMemAllocHost((void **)&pinned, 4));
  *pinned = 1;
  hold(second, &gate);
  OK(cuMemcpyHtoDAsync(number, pinned, 4, second));
  *pinned = 2;
  sem_post(&gate);
  EXPECT(2, read_number(number));

  CUresult in_callback = CUDA_SUCCESS;
  OK(cuStreamAddCallback(second, call_the_driver, &in_callback, 0));
  OK(cuStreamSynchronize(second));
  EXPECT(CUDA_ERROR_NOT_PERMITTED, in_callback);
}

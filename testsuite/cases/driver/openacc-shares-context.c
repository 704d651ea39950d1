/* OpenACC and CUDA code share a context, a stream and pointers, whichever starts first. The argument says which. */
#include "driver.h"

#include <openacc.h>
#include <string.h>

static void work_together(void) {
  CUfunction kernel = load_append();
  unsigned number = 1;
  sem_t gate;
#pragma acc data copy(number)
  {
    /* Nothing but their place in the one stream orders these. */
    CUdeviceptr address = (CUdeviceptr)acc_deviceptr(&number);
    CUstream stream;
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(acc_set_cuda_stream(1, stream) && acc_get_cuda_stream(1) == stream);
    hold(stream, &gate);
    OK(append(kernel, address, 2, stream));
#pragma acc serial present(number) async(1)
    number = number * 10 + 3;
    OK(append(kernel, address, 4, stream));
    CHECK(!acc_async_test(1));
    sem_post(&gate);
    acc_wait(1);
  }
  EXPECT(1234, number);

  CUdeviceptr foreign;
  OK(cuMemAlloc(&foreign, sizeof number));
  unsigned *pointer = (unsigned *)foreign;
  acc_memcpy_to_device(pointer, &number, sizeof number);
#pragma acc serial deviceptr(pointer)
  *pointer += 1;
  EXPECT(1235, read_number(foreign));
  OK(cuMemFree(foreign));
}

int main(int argc, char **argv) {
  const char *first = argc > 1 ? argv[1] : "";
  CUcontext theirs = NULL, primary, other;
  OK(cuInit(0));
  if (strcmp(first, "primary") == 0) {
    OK(cuDevicePrimaryCtxRetain(&theirs, 0));
    OK(cuCtxSetCurrent(theirs));
  } else if (strcmp(first, "private") == 0) {
    OK(cuCtxCreate(&theirs, 0, 0));
  }
  acc_init(acc_device_nvidia);
  CUcontext shared = acc_get_current_cuda_context();
  CHECK(current_context() == shared && *(CUdevice *)acc_get_current_cuda_device() == 0);
  if (theirs) {
    CHECK(shared == theirs);
  } else {
    /* A CUDA library that starts now finds the same context. */
    OK(cuDevicePrimaryCtxRetain(&primary, 0));
    CHECK(shared == primary);
    OK(cuDevicePrimaryCtxRelease(0));
  }
  work_together();

  /* A region runs in OpenACC's context even while another is current, and leaves that one current. */
  OK(cuCtxCreate(&other, 0, 0));
  int ran = 0;
#pragma acc serial copy(ran)
  ran = 1;
  CHECK(ran && current_context() == other);
  OK(cuCtxDestroy(other));

  acc_shutdown(acc_device_nvidia);
  CHECK(current_context() == theirs);
  if (theirs) {
    OK(cuCtxSynchronize());
  }
}

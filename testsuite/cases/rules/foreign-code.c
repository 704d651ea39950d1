/* CUDA code that is handed a pointer or a stream, with no further call to us, finds nothing held back. */
#include <cuda.h>
#include <stdint.h>
#include <unistd.h>

#include "rules.h"

static int read_with_cuda(const void *device, CUstream stream) {
  int value;
  assert(cuMemcpyDtoHAsync(&value, (uintptr_t)device, sizeof value, stream) == CUDA_SUCCESS);
  assert(cuStreamSynchronize(stream) == CUDA_SUCCESS);
  return value;
}

static void uploads_are_issued(void) {
  int x = 1, y = 2;
#pragma acc data copyin(x)
  assert(read_with_cuda(acc_deviceptr(&x), NULL) == 1);
#pragma acc enter data copyin(y) async(1)
  assert(read_with_cuda(acc_deviceptr(&y), NULL) == 2);
#pragma acc exit data delete(y)
}

static void stream_carries_everything(void) {
  int *a = calloc(LARGE, sizeof *a);
#pragma acc data create(a[:LARGE])
  {
    dawdle(2);
    CUstream stream = acc_get_cuda_stream(2);
    fill_on_device(a, LARGE, 3, 2);
    assert(read_with_cuda(acc_deviceptr(a), stream) == 3);
    dawdle(2);
#pragma acc update self(a[:LARGE]) async(2)
    assert(cuStreamSynchronize(stream) == CUDA_SUCCESS && all_are(a, LARGE, 3));
  }
}

static void pause_stream(void *unused) { usleep(50000); }

static void freed_block_waits_for_foreign_work(void) {
  enum { BYTES = 1 << 20 };
  int *seen, one = 1, two = 2;
  CUstream stream;
  assert(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
  assert(cuMemHostAlloc((void **)&seen, sizeof *seen, 0) == CUDA_SUCCESS);
  void *block = acc_malloc(3 * BYTES);
  acc_memcpy_to_device(block, &one, sizeof one);
  assert(cuLaunchHostFunc(stream, pause_stream, NULL) == CUDA_SUCCESS);
  assert(cuMemcpyDtoHAsync(seen, (uintptr_t)block, sizeof *seen, stream) == CUDA_SUCCESS);
  acc_free(block);
  acc_memcpy_to_device(acc_malloc(3 * BYTES), &two, sizeof two);
  assert(cuStreamSynchronize(stream) == CUDA_SUCCESS && *seen == 1);
}

int main(void) {
  uploads_are_issued();
  stream_carries_everything();
  freed_block_waits_for_foreign_work();
}

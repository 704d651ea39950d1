/* The CUDA interop calls give stable, distinct handles, and the properties describe the device. */
#include <assert.h>
#include <openacc.h>
#include <stdio.h>

int main(void) {
  assert(!acc_get_current_cuda_context());
  acc_init(acc_device_nvidia);
  assert(*(int *)acc_get_current_cuda_device() == 0);
  assert(acc_get_current_cuda_context() && acc_get_current_cuda_context() == acc_get_current_cuda_context());
  for (int queue = 1; queue <= 2; queue++) {
#pragma acc parallel async(queue)
    ;
  }
  assert(acc_get_cuda_stream(1) && acc_get_cuda_stream(1) == acc_get_cuda_stream(1));
  assert(acc_get_cuda_stream(1) != acc_get_cuda_stream(2));
  assert(acc_set_cuda_stream(3, acc_get_cuda_stream(1)) && acc_get_cuda_stream(3) == acc_get_cuda_stream(1));
  assert(acc_set_cuda_stream(1, acc_get_cuda_stream(1)));
  acc_wait_all();

  const char *name = acc_get_property_string(0, acc_device_nvidia, acc_property_name);
  size_t total = acc_get_property(0, acc_device_nvidia, acc_property_memory);
  void *block = acc_malloc(8 << 20);
  size_t while_allocated = acc_get_property(0, acc_device_nvidia, acc_property_free_memory);
  acc_free(block);
  size_t afterwards = acc_get_property(0, acc_device_nvidia, acc_property_free_memory);
  assert(total == 64 << 20 && afterwards <= total && afterwards - while_allocated == 8 << 20);
  acc_shutdown(acc_device_nvidia);
  printf("name: %s\n", name);
}

/* Bad memory, code and launches are refused with the manual's statuses, and a kernel's fault is sticky. */
#include "driver.h"

#include <string.h>

static void check_memory(void) {
  CUdeviceptr memory, start;
  size_t size;
  char host[16] = {0};
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemAlloc(&memory, 0));
  EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&memory, 1ul << 60));
  OK(cuMemAlloc(&memory, 8));
  OK(cuMemGetAddressRange(&start, &size, memory + 7));
  CHECK(start == memory && size == 8);
  EXPECT(CUDA_ERROR_NOT_FOUND, cuMemGetAddressRange(&start, &size, (CUdeviceptr)host));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyHtoD(memory + 1, host, 8));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(memory + 1));
  OK(cuMemFree(memory));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemFree(memory));
}

static void check_code(void) {
  char log[1000], broken[] = ".version 6.0\n.target sm_50\n.address_size 64\n.entry k() { ret }\n";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, (void *)sizeof log};
  CUlinkState linker;
  CUmodule module;
  CUfunction function;
  CUdeviceptr counter;
  void *cubin;
  size_t size;
  OK(cuLinkCreate(2, options, values, &linker));
  EXPECT(CUDA_ERROR_INVALID_PTX, cuLinkAddData(linker, CU_JIT_INPUT_PTX, broken, sizeof broken, "bad", 0, 0, 0));
  CHECK(strstr(log, "bad") && strstr(log, "4"));
  OK(cuLinkDestroy(linker));

  OK(cuLinkCreate(0, NULL, NULL, &linker));
  OK(cuLinkAddData(linker, CU_JIT_INPUT_PTX, (void *)APPEND_PTX, sizeof APPEND_PTX, NULL, 0, 0, 0));
  OK(cuLinkComplete(linker, &cubin, &size));
  OK(cuModuleLoadData(&module, cubin));
  OK(cuLinkDestroy(linker));
  EXPECT(CUDA_ERROR_NOT_FOUND, cuModuleGetFunction(&function, module, "counter"));
  OK(cuModuleGetGlobal(&counter, &size, module, "counter"));
  CHECK(size == 4 && read_number(counter) == 7);
  OK(cuModuleUnload(module));
  EXPECT(CUDA_ERROR_FILE_NOT_FOUND, cuModuleLoad(&module, "absent.ptx"));
}

int main(void) {
  CUcontext healthy, faulty;
  CUdeviceptr number;
  OK(cuInit(0));
  OK(cuCtxCreate(&healthy, 0, 0));
  check_memory();
  check_code();
  CUfunction foreign = load_append();

  OK(cuCtxCreate(&faulty, 0, 0));
  CUfunction kernel = load_append();
  OK(cuMemAlloc(&number, 4));
  unsigned digit = 0;
  void *parameters[] = {&number, &digit}, *extra[] = {CU_LAUNCH_PARAM_END};
  EXPECT(CUDA_ERROR_INVALID_HANDLE, append(foreign, number, 0, NULL));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuLaunchKernel(kernel, 0, 1, 1, 1, 1, 1, 0, NULL, parameters, NULL));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuLaunchKernel(kernel, 1, 1, 1, 33, 32, 1, 0, NULL, parameters, NULL));
  EXPECT(CUDA_ERROR_INVALID_VALUE, cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, parameters, extra));

  OK(append(kernel, (CUdeviceptr)&digit, 1, NULL));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, cuStreamSynchronize(NULL));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, cuMemAlloc(&number, 4));
  EXPECT(CUDA_ERROR_ILLEGAL_ADDRESS, append(kernel, number, 1, NULL));
  OK(cuCtxDestroy(faulty));
  OK(cuCtxSynchronize());
}

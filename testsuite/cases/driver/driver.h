/* What the tests of the driver API share. */
#include <cuda.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(expected, actual) expect(expected, actual, __LINE__, #actual)
#define OK(call) EXPECT(CUDA_SUCCESS, call)
#define CHECK(condition) EXPECT(1, !!(condition))

static inline void expect(long expected, long actual, int line, const char *text) {
  if (actual != expected) {
    fprintf(stderr, "line %d: %s gave %ld, not %ld\n", line, text, actual, expected);
    exit(1);
  }
}

/* `append(p, digit)` does `*p = *p * 10 + digit`, so the result shows the order of the launches. */
static const char APPEND_PTX[] = ".version 6.0\n.target sm_50\n.address_size 64\n"
                                 ".visible .global .u32 counter = 7;\n"
                                 ".visible .entry append(.param .u64 p, .param .u32 digit) {\n"
                                 "  .reg .u64 %p; .reg .u32 %digit, %value;\n"
                                 "  ld.param.u64 %p, [p]; ld.param.u32 %digit, [digit];\n"
                                 "  ld.u32 %value, [%p]; mad.lo.u32 %value, %value, 10, %digit; st.u32 [%p], %value;\n"
                                 "  ret;\n}\n";

static inline CUfunction load_append(void) {
  CUmodule module;
  CUfunction function;
  OK(cuModuleLoadData(&module, APPEND_PTX));
  OK(cuModuleGetFunction(&function, module, "append"));
  return function;
}

static inline CUresult append(CUfunction function, CUdeviceptr number, unsigned digit, CUstream stream) {
  void *parameters[] = {&number, &digit};
  return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, parameters, NULL);
}

static inline unsigned read_number(CUdeviceptr number) {
  unsigned value;
  OK(cuMemcpyDtoH(&value, number, sizeof value));
  return value;
}

static inline CUcontext current_context(void) {
  CUcontext context;
  OK(cuCtxGetCurrent(&context));
  return context;
}

static inline void wait_at(void *gate) {
  while (sem_wait(gate) != 0) {
  }
}

/* Stalls a stream until `sem_post(gate)`. */
static inline void hold(CUstream stream, sem_t *gate) {
  sem_init(gate, 0, 0);
  OK(cuLaunchHostFunc(stream, wait_at, gate));
}

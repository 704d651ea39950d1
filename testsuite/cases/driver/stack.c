/* A program that recurses gets a larger stack, unless the user has chosen the size that the argument gives. The extra
   stack gives way when the program needs the memory. */
#include "driver.h"

#include <openacc.h>

#pragma acc routine seq
__attribute__((noinline)) static int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static size_t stack_size(void) {
  size_t size;
  OK(cuCtxGetLimit(&size, CU_LIMIT_STACK_SIZE));
  return size;
}

int main(int argc, char **argv) {
  int n = 10;
#pragma acc serial copy(n)
  n = fibonacci(n);
  EXPECT(55, n);
  if (argc > 1) {
    EXPECT(atol(argv[1]), stack_size());
    return 0;
  }
  CHECK(stack_size() >= 16 << 10);
  size_t free, total;
  OK(cuMemGetInfo(&free, &total));
  CHECK(acc_malloc(free + (16 << 20)) && stack_size() == 1024);
}

/* Each mistake gets one message that names its cause, and ends the program without hanging. The argument picks it. */
#include <assert.h>
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const int constant[4] = {1, 2, 3, 4};
static char host[1024];

__attribute__((noipa)) static void trap(int queue) {
#pragma acc parallel num_gangs(1) async(queue)
  if (queue < 100) __builtin_trap();
}

int main(int argc, char **argv) {
#define WHEN(name) if (strcmp(argv[1], name) == 0)
  char *block = acc_malloc(100);
  printf("written before\n");
  WHEN("overrun") acc_memcpy_to_device(block + 90, host, 20);
  WHEN("past-end") acc_memcpy_from_device(host, block + 108, 1);
  WHEN("host-as-device") acc_memcpy_to_device(host, host + 8, 8);
  WHEN("null-host") acc_memcpy_to_device(block, NULL, 8);
  WHEN("read-only") acc_memcpy_from_device((void *)constant, block, sizeof constant);
  WHEN("free-inside") acc_free(block + 1);
  WHEN("free-twice") acc_free(block), acc_free(block);
  WHEN("after-free") acc_free(block), acc_memcpy_to_device(block, host, 8);
  WHEN("too-large") {
    assert(acc_malloc((size_t)1 << 50) == NULL && acc_malloc(-1) == NULL);
    assert(acc_malloc(100) != NULL);
  }
  WHEN("too-many-workers") {
#pragma acc parallel loop worker num_workers(argc * 100)
    for (int i = 0; i < 1000; i++) host[i] = 1;
  }
  WHEN("negative-gangs") {
#pragma acc parallel loop gang num_gangs(-argc)
    for (int i = 0; i < 1000; i++) host[i] = 1;
  }
  WHEN("host-pointer") {
    char *unmapped = host;
#pragma acc parallel deviceptr(unmapped) num_gangs(1)
    *unmapped = 1;
  }
  WHEN("trap") trap(acc_async_sync);
  WHEN("trap-at-exit") trap(1);
  WHEN("trap-wait") trap(1), acc_wait(1);
  WHEN("trap-directive") {
    trap(1);
#pragma acc wait(1)
  }
  WHEN("trap-test") for (trap(1); !acc_async_test(1);) {}
  WHEN("trap-test-all") for (trap(1); !acc_async_test_all();) {}
}

/* A kernel may first run in an exit handler, when the compiler's static objects have been destroyed. */
#include <openacc.h>
#include <stdio.h>
#include <stdlib.h>

static int total;

static void last(void) {
#pragma acc parallel loop reduction(+ : total)
  for (int i = 0; i < 10; i++) total += i;
  printf("%d\n", total);
}

int main(void) {
  acc_init(acc_device_nvidia);
  atexit(last);
#pragma acc serial copy(total)
  total = 100;
}

/* An image that is unloaded while a queue is busy lets the queue finish first. */
#include "rules.h"

int main(void) {
  dawdle(1);
#pragma acc parallel num_gangs(1) async(1)
  printf("the kernel ran\n");
  acc_shutdown(acc_device_nvidia);
  printf("shut down\n");
}

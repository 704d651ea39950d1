/* The device can be shut down and started again and again, and gives its memory back each time. */
#include "check.h"

int main(void) {
  enum { N = 10000 };
  static double array[N];
  for (int life = 1; life <= 5; life++) {
    acc_init(acc_device_nvidia);
    check_device_works(1000 * life);
#pragma acc data copy(array)
    {
      queue_work(life, array, N);
#pragma acc wait
    }
    assert(array[N - 1] == 20 * life);
    /* More than half of the device's memory, never freed. */
    assert(acc_malloc(150 << 20));
    acc_shutdown(acc_device_nvidia);
  }
}

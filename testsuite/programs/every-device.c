/* Copies a large array to each device and back. */
#include <assert.h>
#include <openacc.h>

enum { N = 1 << 20 };

int main(void) {
  static int array[N];
  for (int device = 0; device < acc_get_num_devices(acc_device_nvidia); device++) {
    acc_set_device_num(device, acc_device_nvidia);
    array[N - 1] = device;
    acc_copyin(array, sizeof array);
    array[N - 1] = -1;
    acc_copyout(array, sizeof array);
    assert(array[N - 1] == device);
  }
}

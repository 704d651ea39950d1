/* Each device has memory of its own, and ACC_DEVICE_NUM chooses among those that are visible. */
#include <assert.h>
#include <openacc.h>

int main(void) {
  assert(acc_get_num_devices(acc_device_nvidia) == 3 && acc_get_device_num(acc_device_nvidia) == 1);
  int value = 0;
  for (int device = 0; device < 3; device++) {
    acc_set_device_num(device, acc_device_nvidia);
    assert(!acc_is_present(&value, sizeof value));
#pragma acc enter data copyin(value)
#pragma acc serial present(value) async(1)
    value += 10 + device;
  }
  for (int device = 0; device < 3; device++) {
    acc_set_device_num(device, acc_device_nvidia);
#pragma acc exit data copyout(value) wait(1)
    assert(value == 10 + device);
  }
}

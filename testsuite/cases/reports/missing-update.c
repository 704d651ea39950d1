/* The device has memory of its own, so a missing `update` shows without a GPU. */
#include <assert.h>

int main(void) {
  int value[1] = {1};
#pragma acc data copy(value)
  {
#pragma acc parallel present(value)
    value[0] = 2;
    assert(value[0] == 1);
  }
  assert(value[0] == 2);
}

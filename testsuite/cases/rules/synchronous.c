/* A synchronous construct runs after all that was queued before it, and has finished when it returns. */
#include "rules.h"

int main(void) {
  int a[64] = {0}, seen = 0;
#pragma acc data copyin(a)
  {
    dawdle(1);
    fill_on_device(a, 64, 1, 1);
#pragma acc parallel present(a) copyout(seen) num_gangs(1)
    seen = a[63];
    assert(seen == 1);

    dawdle(2);
    fill_on_device(a, 64, 2, 2);
#pragma acc update self(a)
    assert(all_are(a, 64, 2));

    dawdle(3);
    fill_on_device(a, 64, 3, 3);
#pragma acc update device(a)
#pragma acc wait
#pragma acc update self(a)
    assert(all_are(a, 64, 2));
  }
}

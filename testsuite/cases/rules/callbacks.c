/* What asynchronous constructs unmap is freed before memory is said to have run out, and counts as free after a wait. */
#include "rules.h"

static size_t free_memory(void) { return acc_get_property(0, acc_device_nvidia, acc_property_free_memory); }

int main(void) {
  int *a = calloc(LARGE, sizeof *a), runs = 0;
#pragma acc data copy(runs)
  {
    size_t before = free_memory();
    assert(before < 50 * LARGE * sizeof *a);
    for (int i = 0; i < 100; i++) {
#pragma acc parallel create(a[:LARGE]) present(runs) num_gangs(1) async(i % 3)
      {
        a[LARGE - 1] = 1;
#pragma acc atomic
        runs += a[LARGE - 1];
      }
    }
#pragma acc wait
    assert(free_memory() + LARGE * sizeof *a > before);
  }
  assert(runs == 100);
}

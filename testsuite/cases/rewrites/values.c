/* A scalar that a kernel only reads may travel as a parameter, but only if nothing can tell. */
#include <assert.h>

__attribute__((noipa)) static int read_after_a_write_through_an_alias(int *written, int *read) {
  int seen;
#pragma acc serial copyin(written[:1], read[:1]) copyout(seen)
  {
    *written = 7;
    seen = *read;
  }
  return seen;
}

static void a_value_that_stays_mapped_is_in_memory(void) {
  int bound = 5, first = 0, second = 0;
#pragma acc data copyin(bound)
  {
#pragma acc serial present(bound) copy(first)
    first = bound;
#pragma acc serial present(bound)
    bound += 1;
#pragma acc serial present(bound) copy(second)
    second = bound;
  }
  assert(first == 5 && second == 6);
}

static void a_value_that_is_copied_back_is_unchanged(void) {
  long kept = 0x123456789, twice = 0;
#pragma acc serial copy(kept, twice)
  twice = 2 * kept;
  assert(kept == 0x123456789 && twice == 2 * kept);
}

static void a_bound_that_the_device_has_raised_is_obeyed(void) {
  static int marks[5000];
  int bound = 1;
#pragma acc data copyin(bound) copy(marks)
  {
#pragma acc serial present(bound)
    bound = 5000;
#pragma acc parallel loop gang vector present(bound)
    for (int i = 0; i < bound; i++)
      marks[i] = 1;
  }
  assert(marks[4999] == 1);
}

static void each_launch_keeps_its_own_value(void) {
  struct { signed char sign; short count; float scale; } small = {-1, 0, 0.5f};
  double results[8];
#pragma acc data copyout(results)
  {
    for (; small.count < 8; small.count++) {
#pragma acc serial firstprivate(small) async(1)
      results[small.count] = small.sign * small.count * small.scale;
    }
#pragma acc wait
  }
  for (int i = 0; i < 8; i++)
    assert(results[i] == -0.5 * i);
}

int main(void) {
  int shared = 1;
  assert(read_after_a_write_through_an_alias(&shared, &shared) == 7);
  a_value_that_stays_mapped_is_in_memory();
  a_value_that_is_copied_back_is_unchanged();
  a_bound_that_the_device_has_raised_is_obeyed();
  each_launch_keeps_its_own_value();
  return 0;
}

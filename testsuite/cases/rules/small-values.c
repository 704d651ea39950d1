/* A construct's small variables arrive whole, however their uploads are merged or passed as parameters. */
#include "rules.h"

struct holder {
  int *pointer;
};

static void mixed(int queue) {
  char c = 1;
  short s = 2;
  float f = 3;
  double d = 4;
  int before[3] = {5, 6, 7}, scratch[3], after[3] = {8, 9, 10}, sum = 0;
#pragma acc parallel copyin(before) create(scratch) copyin(after) copyout(sum) num_gangs(1) async(queue)
  {
    scratch[1] = c + s + f + d;
    sum = scratch[1] + before[2] + after[0];
  }
  acc_wait_all();
  assert(sum == 25);
}

/* The kernel reads `x` both by name and through a pointer, so the value must reach memory too. */
static void aliased(int queue) {
  int x = 21, sum = 0;
  struct holder h = {&x};
#pragma acc data copy(sum) copyin(h)
  {
#pragma acc parallel copyin(x, h.pointer[:1]) present(sum) num_gangs(1) async(queue)
    sum = x + *h.pointer;
    acc_wait_all();
  }
  assert(sum == 42);
}

/* A value that stays mapped after the construct is still there for the next. */
static void outliving(int queue) {
  int x = 5, sum = 0;
#pragma acc data copy(sum)
  {
#pragma acc enter data copyin(x) async(queue)
    for (int step = 1; step <= 3; step++) {
#pragma acc parallel present(x, sum) num_gangs(1) async(queue)
      sum += x * step;
    }
    x = 0;
#pragma acc exit data copyout(x) async(queue)
    acc_wait_all();
  }
  assert(x == 5 && sum == 30);
}

int main(void) {
  for (int queue = acc_async_sync; queue <= 1; queue++) {
    mixed(queue);
    aliased(queue);
    outliving(queue);
  }
}

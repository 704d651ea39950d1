/* Large locals fit, as the stack is sized from the code. Recursion without end is named as an overflow. */
#include <assert.h>
#include <stdlib.h>

#pragma acc routine seq
__attribute__((noinline)) static int descend(int depth) {
  volatile int frame[64];
  frame[depth % 64] = 1;
  return depth == 0 ? 0 : descend(depth - 1) + frame[depth % 64];
}

int main(int argc, char **argv) {
  int depth = atoi(argv[1]), total = 0;
#pragma acc serial copy(total)
  {
    volatile int locals[2000];
    for (int i = 0; i < 2000; i++) locals[i] = i;
    total = locals[1999] + descend(depth);
  }
  assert(total == 1999 + depth);
}

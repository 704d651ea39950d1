/* A freed block is not reused while a queue may still use it, and is reused afterwards. */
#include "rules.h"

int main(void) {
  int *block = acc_malloc(LARGE), *gate = close_gate(1);
#pragma acc parallel deviceptr(block) num_gangs(1) async(1)
  block[0] = 1;
  acc_free(block);
  int *meanwhile = acc_malloc(LARGE);
  assert(meanwhile != block);
  open_gate(gate);
  acc_wait_all();

  int reused = 0;
  for (int i = 0; i < 16; i++) reused |= acc_malloc(LARGE) == block;
  assert(reused);
}

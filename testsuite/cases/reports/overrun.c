/* A kernel's fault is one message: the kernel, the line, the gang, and what the address is. */
#include <stdlib.h>

static void fill(double *a, int mapped, int n) {
#pragma acc parallel loop num_gangs(1) copyout(a[:mapped])
  for (int i = 0; i < n; i++)
    a[i] = i;
}

int main(void) { fill(malloc(1 << 20), 512, 1 << 17); }

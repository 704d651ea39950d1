/* Two independent halves on two queues, which should overlap. docs/tracing.md finds out why they do not. */
#include <stdio.h>

enum { N = 1 << 20, STEPS = 6 };
static float left[N], right[N];

static void relax(float *part, int queue) {
#pragma acc parallel loop present(part[:N]) async(queue)
  for (int i = 0; i < N; i++) {
    float x = part[i];
    for (int k = 0; k < 20; k++) x = 0.5f * x + 1.0f;
    part[i] = x;
  }
#ifdef FIXED
#pragma acc update self(part[:N]) async(queue)
#else
#pragma acc update self(part[:N])
#endif
}

int main(void) {
#pragma acc data copyin(left, right)
  for (int step = 0; step < STEPS; step++) {
    relax(left, 1);
    relax(right, 2);
#pragma acc wait
    printf("%g\n", left[step] + right[step]);
  }
}

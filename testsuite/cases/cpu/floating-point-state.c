/* A kernel follows IEEE rules whatever the host has set, and leaves the host's rules and flags alone. */
#define _GNU_SOURCE
#include <assert.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <xmmintrin.h>

enum { N = 4096, FLUSH_SUBNORMALS = 0x8040 };

static double tiny[N], third[N], infinite[N];

static void compute(int queue, double zero, double three) {
#pragma acc parallel loop copyout(tiny, third, infinite) async(queue)
  for (int i = 0; i < N; i++) {
    tiny[i] = DBL_MIN / (three + 1);
    third[i] = 1 / three;
    infinite[i] = three / zero;
  }
#pragma acc wait
}

int main(void) {
  for (int queue = -2; queue <= 1; queue += 3) {
    fesetround(FE_UPWARD);
    feenableexcept(FE_DIVBYZERO);
    unsigned state = _mm_getcsr() | FLUSH_SUBNORMALS;
    _mm_setcsr(state);
    compute(queue, 0, 3);
    assert((_mm_getcsr() | FE_INEXACT) == (state | FE_INEXACT));
    fesetenv(FE_DFL_ENV);
    for (int i = 0; i < N; i++) assert(tiny[i] == DBL_MIN / 4 && third[i] == 1.0 / 3 && isinf(infinite[i]));
  }
}

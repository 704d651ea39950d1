/* Many kernels, or one long kernel, for the growth of start-up time. KERNELS and LENGTH are each ONCE, X10 or X100. */
#include "workload.h"

#define ONCE(...) __VA_ARGS__
#define X10(...) __VA_ARGS__ __VA_ARGS__ __VA_ARGS__ __VA_ARGS__ __VA_ARGS__ \
                 __VA_ARGS__ __VA_ARGS__ __VA_ARGS__ __VA_ARGS__ __VA_ARGS__
#define X100(...) X10(X10(__VA_ARGS__))

enum { N = 1024 };

#define STATEMENT x = x > 1 ? x * 0.5 - table[k++ % N] : x * 0.25 + 0.875;
#define BODY(a) { double x = a[i]; int k = round; LENGTH(STATEMENT STATEMENT STATEMENT) a[i] = x; }

int main(void) {
  double *a = noise_array(N, 0), *expected = noise_array(N, 0), *table = noise_array(N, 1);
  int round = 0;
#pragma acc data copy(a[:N]) copyin(table[:N])
  {
    KERNELS(_Pragma("acc parallel loop") for (int i = 0; i < N; i++) BODY(a) round++;)
  }
  for (int rounds = round, i = 0; i < N; i++) {
    for (round = 0; round < rounds; round++) BODY(expected)
    CHECK(close_to(a[i], expected[i], 1e-9));
  }
}

/* Regions that are compiled together each run their own body. */
#include <assert.h>

#define REGION(k)                                                                                                     \
  _Pragma("omp target teams distribute parallel for simd reduction(+ : sum) map(sum)") for (int i = 0; i < 100; i++) sum += k; \
  expected += 100 * k;                                                                                                \
  assert(sum == expected);

int main(void) {
  int sum = 0, expected = 0;
  for (int round = 0; round < 2; round++) {
    REGION(1) REGION(2) REGION(3) REGION(5) REGION(8) REGION(13)
  }
}

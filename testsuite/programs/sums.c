/* Sum reductions of doubles and of 32- and 64-bit integers, at every level of parallelism. */
#include <stdint.h>
#include <stdlib.h>

#define PRAGMA(text) _Pragma(#text)
#define ROWS 7

#define SUM(type, clauses)                                                     \
  {                                                                            \
    type sum = 5;                                                              \
    PRAGMA(acc parallel loop clauses reduction(+ : sum))                       \
    for (int i = 0; i < n; i++)                                                \
      sum += i;                                                                \
    if (sum != 5 + n * (n - 1) / 2)                                            \
      abort();                                                                 \
  }

#define NESTED_SUM(type, length)                                               \
  {                                                                            \
    type sum = 5;                                                              \
    PRAGMA(acc parallel loop gang worker num_workers(3) vector_length(length) reduction(+ : sum)) \
    for (int row = 0; row < ROWS; row++) {                                     \
      PRAGMA(acc loop vector reduction(+ : sum))                               \
      for (int i = 0; i < n; i++)                                              \
        sum += i;                                                              \
    }                                                                          \
    if (sum != 5 + ROWS * n * (n - 1) / 2)                                     \
      abort();                                                                 \
  }

#define SUMS(type)                                                             \
  SUM(type, gang)                                                              \
  SUM(type, gang vector)                                                       \
  SUM(type, gang worker)                                                       \
  SUM(type, gang worker vector)                                                \
  SUM(type, gang vector vector_length(128))                                    \
  NESTED_SUM(type, 32)                                                         \
  NESTED_SUM(type, 64)

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 1000;
  SUMS(double)
  SUMS(int32_t)
  SUMS(uint64_t)
  return 0;
}

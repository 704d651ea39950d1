/* Side effects happen once outside a simd loop and once for each iteration inside, whatever surrounds the loop. */
#include <assert.h>

enum { N = 1000 };

#pragma omp declare target
int calls;

__attribute__((noipa)) int count_call(int value) {
  int seen;
#pragma omp atomic capture
  seen = ++calls;
  return value + (seen < 0);
}

__attribute__((noipa)) void increment(int *counter) { ++*counter; }

/* It calls nothing, so GCC marks neither end of its loop. */
__attribute__((noipa)) long sum_in_leaf(const int *a, int n, int *counter) {
  long sum = ++*counter;
#pragma omp simd reduction(+ : sum)
  for (int i = 0; i < n; i++) sum += a[i];
  return sum + ++*counter;
}
#pragma omp end declare target

int main(void) {
  int a[N], counter = 0, last = 0, most = 0;
  long sum = 0;
#pragma omp target map(from : a, last, sum) map(counter, most)
  {
    for (int round = 0; round < 3; round++) {
      increment(&counter);
#pragma omp simd lastprivate(last) reduction(max : most)
      for (int i = 0; i < N; i++) {
        last = a[i] = count_call(i + round);
        most = a[i] % 500 > most ? a[i] % 500 : most;
      }
    }
    sum = sum_in_leaf(a, N, &counter);
  }
#pragma omp target update from(calls)
  assert(counter == 5 && calls == 3 * N && last == N + 1 && most == 499);
  assert(sum == N * (N - 1) / 2 + 2 * N + 4 + 5);

  /* The lanes take turns. */
  int order[70], next = 0;
#pragma omp target simd map(from : order) map(next)
  for (int i = 0; i < 70; i++) {
#pragma omp ordered simd
    order[next++] = i;
  }
  for (int i = 0; i < 70; i++) assert(order[i] == i);
}

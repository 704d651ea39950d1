/* The compiler's report shows that each of these gets the code that makes it fast. */
#include <assert.h>

enum { N = 64 };

__attribute__((noipa)) static double dot(const double *a, int n) {
  double sum = 0;
#pragma acc parallel loop copyin(a[:n]) reduction(+ : sum)
  for (int i = 0; i < n; i++) sum += a[i] * a[i];
  return sum;
}

__attribute__((noipa)) static void stencil(const double *a, double *b, int n) {
#pragma acc parallel loop collapse(2) copyin(a[:N * N]) copy(b[:N * N])
  for (int j = 1; j < N; j++)
    for (int i = 1; i < N; i++) b[j * n + i] = a[j * n + i - 1] + a[(j - 1) * n + i];
}

__attribute__((noipa)) static void histogram(const double *a, double *bins, int n) {
#pragma acc parallel loop copyin(a[:n]) copy(bins[:N])
  for (int i = 0; i < n; i++) {
#pragma acc atomic update
    bins[(int)a[i]] += 1;
  }
}

int main(void) {
  static double a[N * N], b[N * N], bins[N];
  for (int i = 0; i < N * N; i++) a[i] = 2;
  assert(dot(a, N * N) == 4 * N * N);
  stencil(a, b, N);
  histogram(a, bins, N * N);
  assert(b[N + 1] == 4 && bins[2] == N * N);
}

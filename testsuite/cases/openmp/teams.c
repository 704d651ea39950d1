/* Teams, threads, simd lanes, soft stacks and module variables work in a target region. */
#include <assert.h>
#include <omp.h>

enum { N = 3000 };

#pragma omp declare target
int scale = 1;
static int depth(int n, volatile int *outer) {
  volatile int local = *outer + 1;
  return n == 0 ? local : depth(n - 1, &local) + (local < 0);
}
#pragma omp end declare target

int main(void) {
  int a[N], on_device = 0, device = -1, teams = 0, threads = 0, deep = 0;
  long sum = 0;
  scale = 3;
#pragma omp target update to(scale)
#pragma omp target teams distribute parallel for simd map(from : a) reduction(+ : sum)
  for (int i = 0; i < N; i++) sum += a[i] = scale * i;
  assert(sum == 3L * N * (N - 1) / 2 && a[N - 1] == 3 * (N - 1));

#pragma omp target teams num_teams(2) thread_limit(3) map(from : teams, threads)
#pragma omp parallel
  if (omp_get_team_num() == 0 && omp_get_thread_num() == 0) teams = omp_get_num_teams(), threads = omp_get_num_threads();
  assert(teams == 2 && threads == 3);

#pragma omp target map(from : on_device, device) map(deep)
  {
    on_device = !omp_is_initial_device();
#if __GNUC__ >= 12
    device = omp_get_device_num();
#else
    device = 0;
#endif
    deep = depth(5, &deep);
  }
  assert(on_device && device == 0 && deep == 6);
}

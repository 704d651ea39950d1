/* A program cannot tell that its idle gangs were left out, nor that the rest share blocks. */
#include <assert.h>

#define N 300
#define GANG __builtin_goacc_parlevel_id(0)
#define GANGS __builtin_goacc_parlevel_size(0)

#pragma acc routine gang
__attribute__((noinline)) static void number(int n, int *gangs_seen) {
#pragma acc loop gang vector
  for (int i = 0; i < n; i++)
    gangs_seen[i] = GANGS;
}

static void redundant_code_runs_in_every_gang(int n) {
  int runs = 0, gangs = 0, a[N];
#pragma acc parallel copy(runs, gangs) copyout(a[:n])
  {
#pragma acc atomic update
    runs++;
    gangs = GANGS;
#pragma acc loop gang vector
    for (int i = 0; i < n; i++)
      a[i] = i;
  }
  assert(runs == gangs && a[n - 1] == n - 1);

  int sum = 0;
#pragma acc parallel reduction(+ : sum) copy(gangs)
  {
    sum += 2;
    gangs = GANGS;
  }
  assert(sum == 2 * gangs);
}

static void each_element_goes_to_the_gang_it_always_did(int n) {
  int owner[N], seen[N], seen_in_routine[N];
#pragma acc parallel loop gang vector copyout(owner[:n], seen[:n])
  for (int i = 0; i < n; i++)
    owner[i] = GANG, seen[i] = GANGS;
  for (int i = 0; i < n; i++) {
    int per_gang = (n + 32 * seen[0] - 1) / (32 * seen[0]) * 32;
    assert(owner[i] == i / per_gang && seen[i] == seen[0]);
  }
#pragma acc parallel num_gangs(1000) num_workers(1) copyout(seen_in_routine[:n])
  number(n, seen_in_routine);
  assert(seen_in_routine[n - 1] == 1000);
}

static void a_gang_keeps_its_private_array(int n) {
  int totals[N];
#pragma acc parallel loop gang num_gangs(1000) copyout(totals[:n])
  for (int i = 0; i < n; i++) {
    int scratch[32], total = 0;
#pragma acc loop vector
    for (int lane = 0; lane < 32; lane++)
      scratch[lane] = i;
#pragma acc loop vector reduction(+ : total)
    for (int lane = 0; lane < 32; lane++)
      total += scratch[lane];
    totals[i] = total;
  }
  for (int i = 0; i < n; i++)
    assert(totals[i] == 32 * i);
}

int main(void) {
  for (volatile int n = 1; n <= N; n = 2 * n + 31) {
    redundant_code_runs_in_every_gang(n);
    each_element_goes_to_the_gang_it_always_did(n);
    a_gang_keeps_its_private_array(n);
  }
  return 0;
}

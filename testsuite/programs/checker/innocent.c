/* Correct code that looks like each of the bugs. None of it may be reported. */
#include <complex.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { N = 2000 };

struct padded {
  char tag;
  double value;
} made[N], copies[N];
int reached[N], found, count;
char bytes[N];
double big[20000];

static void struct_padding(void) {
#pragma acc data create(made) copyout(copies)
  {
#pragma acc parallel loop
    for (int i = 0; i < N; i++) made[i].tag = 1, made[i].value = i;
#pragma acc parallel loop
    for (int i = 0; i < N; i++) copies[i] = made[i];
  }
}

static void one_value_from_many_lanes(void) {
#pragma acc parallel loop copy(found, reached)
  for (int i = 0; i < N; i++) {
    if (i % 3) found = 1;
    if (!reached[i / 7]) reached[i / 7] = 5;
  }
}

static void neighbouring_bytes(void) {
#pragma acc parallel loop copyout(bytes)
  for (int i = 0; i < N; i++) bytes[i] = i;
}

/* GCC guards a complex reduction with a lock, and passes partial results between workers through shared memory. */
static void reductions_and_atomics(void) {
  double complex total = 0;
#pragma acc parallel loop gang reduction(+ : total) copy(count)
  for (int i = 0; i < 20; i++) {
    double row = 0;
#pragma acc loop worker vector reduction(+ : row)
    for (int j = 0; j < 200; j++) {
      row += j;
#pragma acc atomic
      count++;
    }
    total += row * I;
  }
  if (cimag(total) != 20 * 19900 || count != 4000) abort();
}

/* The second loop reads what other lanes and workers wrote in the first. */
static void loops_in_turn(void) {
#pragma acc parallel num_gangs(1) copy(reached) copyout(bytes)
  {
#pragma acc loop worker vector
    for (int i = 0; i < N; i++) reached[i] = i;
#pragma acc loop worker vector
    for (int i = 0; i < N; i++) bytes[i] = reached[N - 1 - i];
  }
}

/* The section starts far into the array, so the kernel's pointer lies outside it. */
static void array_section(double *values) {
#pragma acc parallel loop copy(values[1000:100]) copyin(reached)
  for (int i = 1000; i < 1100; i++) values[i] += reached[i];
}

/* Queues on separate halves, and synchronous work that follows them with no `wait`. */
static void queues(void) {
#pragma acc data copy(big)
  {
    for (int half = 0; half < 2; half++) {
#pragma acc parallel loop async(half)
      for (int i = half * 10000; i < (half + 1) * 10000; i++) big[i] += 1;
    }
#pragma acc parallel loop
    for (int i = 0; i < 20000; i++) big[i] *= 2;
  }
}

/* The checker compares with the host's copy, which is gone. */
static void unmapped_host_memory(void) {
  size_t size = N * sizeof(int);
  int *values = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), total = 0;
#pragma acc data copyin(values[:N])
  {
    mprotect(values, size, PROT_NONE);
#pragma acc parallel loop reduction(+ : total) present(values[:N])
    for (int i = 0; i < N; i++) total += values[i];
  }
}

int main(void) {
  struct_padding();
  one_value_from_many_lanes();
  neighbouring_bytes();
  reductions_and_atomics();
  loops_in_turn();
  array_section(big);
  queues();
  unmapped_host_memory();
}

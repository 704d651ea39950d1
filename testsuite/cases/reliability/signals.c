/* The program's own signal handlers keep working, and run only on its own thread. */
#define _GNU_SOURCE
#include "check.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static sigjmp_buf recovery;
static volatile sig_atomic_t ticks, strays;

static void on_fault(int signal) {
  siglongjmp(recovery, signal);
}

static void on_tick(int signal) {
  (void)signal;
  ticks++;
  strays += gettid() != getpid();
}

static void check_own_fault_is_caught(void) {
  if (sigsetjmp(recovery, 1) == 0) {
    *(volatile int *)strtoul("8", NULL, 10) = 1;
    abort();
  }
}

int main(void) {
  signal(SIGSEGV, on_fault);
  check_device_works(100000);
  check_own_fault_is_caught();

  /* Without SA_RESTART, every wait in the runtime is interrupted. */
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  enum { N = 20000 };
  static double array[N];
  int rounds = 0;
#pragma acc data copy(array)
  for (; ticks < 100; rounds++) {
    queue_work(1, array, N);
#pragma acc wait
    check_device_works(N);
  }
  assert(array[N - 1] == 20 * rounds && strays == 0);
  check_own_fault_is_caught();
}

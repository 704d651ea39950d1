/* Runs a kernel on a queue and prints its result, then ends in the way that the first argument names. */
#include <openacc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int counts[2048];
static void (*replaced)(int);

static void count(void) {
#pragma acc parallel loop copy(counts) async(7)
  for (int i = 0; i < 2048; i++) counts[i]++;
#pragma acc wait(7)
}

/* Passes the signal on unless that would end the program, as a well-behaved handler does. */
static void survive(int number) {
  if (replaced != SIG_DFL && replaced != SIG_IGN) replaced(number);
}

int main(int argc, char **argv) {
  const char *ending = argv[1];
  signal(SIGINT, SIG_DFL); /* A job in the background inherits SIG_IGN. */
  for (int rounds = argc > 2 ? atoi(argv[2]) : 1; rounds > 0; rounds--) count();
  printf("counted %d\n", counts[5]);
  fflush(stdout);

  if (!strcmp(ending, "fatal")) acc_free(counts);
  if (!strcmp(ending, "abort")) abort();
  if (!strcmp(ending, "interrupt")) raise(SIGINT);
  if (!strcmp(ending, "kill")) raise(SIGKILL);
  if (!strcmp(ending, "handler")) replaced = signal(SIGINT, survive), raise(SIGINT), count();
  if (!strcmp(ending, "shutdown")) acc_shutdown(acc_device_nvidia), acc_init(acc_device_nvidia), count();
  if (!strcmp(ending, "fork")) {
    if (fork() == 0) exit(0);
    wait(NULL);
    count();
  }
  if (!strcmp(ending, "fault")) {
#pragma acc parallel
    abort();
  }
}

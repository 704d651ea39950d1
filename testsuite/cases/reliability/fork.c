/* A child that was forked while the queues were busy can exit, or gets an error if it needs them. Neither hangs,
   and the parent goes on. */
#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

enum { N = 200000 };

static int status_of(pid_t child) {
  int status;
  assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
  return WEXITSTATUS(status);
}

int main(void) {
  double *array = calloc(N, sizeof *array);
#pragma acc data copy(array[:N])
  {
    queue_work(1, array, N);
    pid_t leaves = fork();
    if (leaves == 0) exit(0);
    pid_t stays = fork();
    if (stays == 0) {
      queue_work(1, array, N);
      acc_wait(1);
      exit(0);
    }
    assert(status_of(leaves) == 0 && status_of(stays) != 0);
#pragma acc wait
  }
  assert(array[0] == 20 && array[N - 1] == 20);
}

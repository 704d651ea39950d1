/* A program that exits or is killed while its queues are busy ends with its own status. */
#include "check.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { N = 200000, STATUS = 42 };

static void end_with_work_in_flight(int signal) {
  double *array = calloc(2 * N, sizeof *array);
#pragma acc enter data copyin(array[:2 * N])
  queue_work(1, array, N);
  queue_work(2, array + N, N);
#pragma acc update self(array[:N]) async(1)
  if (signal) kill(getpid(), signal);
  exit(STATUS);
}

int main(void) {
  int signals[] = {0, SIGTERM, SIGINT};
  for (int i = 0; i < 3; i++) {
    int status;
    pid_t child = fork();
    if (child == 0) {
      signal(SIGINT, SIG_DFL);
      end_with_work_in_flight(signals[i]);
    }
    assert(waitpid(child, &status, 0) == child);
    assert(signals[i] ? WIFSIGNALED(status) && WTERMSIG(status) == signals[i]
                      : WIFEXITED(status) && WEXITSTATUS(status) == STATUS);
  }
}

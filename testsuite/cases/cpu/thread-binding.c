/* OpenMP's thread binding confines the main thread to one core, but not the CPU device. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

static int cores_of(pid_t thread) {
  cpu_set_t cores;
  assert(sched_getaffinity(thread, sizeof cores, &cores) == 0);
  return CPU_COUNT(&cores);
}

int main(void) {
  int ran = 0, ours = 0;
#pragma acc serial copy(ran) async(1)
  ran = 1;
#pragma acc wait
  assert(ran && cores_of(0) == 1);
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; (entry = readdir(threads));) {
    pid_t thread = atoi(entry->d_name);
    if (thread != 0 && thread != getpid()) {
      assert(cores_of(thread) == omp_get_num_places());
      ours++;
    }
  }
  assert(ours > 0);
}

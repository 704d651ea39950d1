/* OpenMP's thread binding confines the main thread to one core, but not the CPU device. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int cores_of(pid_t thread) {
  cpu_set_t cores;
  assert(sched_getaffinity(thread, sizeof cores, &cores) == 0);
  return CPU_COUNT(&cores);
}

static int is_queue(pid_t thread) {
  char path[64], name[32] = "";
  snprintf(path, sizeof path, "/proc/self/task/%d/comm", thread);
  FILE *file = fopen(path, "r");
  return file && fgets(name, sizeof name, file) && strcmp(name, "oxacc-queue\n") == 0;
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
    if (is_queue(thread)) {
      assert(cores_of(thread) == omp_get_num_places());
      ours++;
    }
  }
  assert(ours > 0);
}

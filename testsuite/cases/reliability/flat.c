/* Memory, threads and file descriptors stay flat over as many operations as the argument says. */
#include "check.h"

#include <dirent.h>
#include <unistd.h>

enum { N = 64, QUEUES = 3, OPERATIONS_PER_ROUND = 6 };

static long entries(const char *path) {
  DIR *directory = opendir(path);
  long count = 0;
  while (readdir(directory)) count++;
  closedir(directory);
  return count;
}

static long resident_bytes(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  assert(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
}

/* It never waits for a queue, so the runtime has to bound by itself what they hold. */
static void run(long rounds, long (*counts)[N], int *scratch) {
  for (long round = 0; round < rounds; round++) {
    int queue = round % QUEUES;
    long *count = counts[queue];
    acc_free(acc_malloc(1 + round % 5000));
#pragma acc enter data copyin(scratch[queue * N:N]) async(queue)
#pragma acc parallel loop present(count[:N]) num_gangs(1) async(queue)
    for (int i = 0; i < N; i++) count[i] += 1;
#pragma acc exit data delete(scratch[queue * N:N]) async(queue)
    acc_wait_async(queue, (queue + 1) % QUEUES);
  }
  acc_wait_all();
}

int main(int argc, char **argv) {
  assert(argc == 2);
  long rounds = atol(argv[1]) / OPERATIONS_PER_ROUND / QUEUES * QUEUES, warm_up = 3000 * QUEUES;
  static long counts[QUEUES][N];
  static int scratch[QUEUES * N];
#pragma acc data copy(counts)
  {
    check_device_works(100000);
    run(warm_up, counts, scratch);
    long memory = resident_bytes(), threads = entries("/proc/self/task"), files = entries("/proc/self/fd");
    run(rounds, counts, scratch);
    assert(resident_bytes() < memory + (8 << 20));
    assert(entries("/proc/self/task") <= threads && entries("/proc/self/fd") == files);
  }
  for (int queue = 0; queue < QUEUES; queue++) assert(counts[queue][N - 1] == (warm_up + rounds) / QUEUES);
}

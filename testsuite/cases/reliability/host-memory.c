/* When the host has no memory left for the device, an allocation fails, and the program can go on. */
#include "check.h"

#include <sys/resource.h>
#include <unistd.h>

int main(void) {
  check_device_works(100000);
  long pages;
  assert(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
  rlim_t limit = pages * sysconf(_SC_PAGESIZE) + (256 << 20);
  assert(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
  assert(acc_malloc(512 << 20) == NULL);
  check_device_works(100000);
}

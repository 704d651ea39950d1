/* What an `omp parallel for` with nothing in it costs: the yardstick for a small launch on the CPU device. */
#include "../workload.h"

static void launches(int count) {
  for (int k = 0; k < count; k++) {
#pragma omp parallel for
    for (int i = 0; i < 256; i++) __asm__ volatile("");
  }
}

int main(int argc, char **argv) {
  int count = size_arg(argc, argv, 200);
  MEASURE("launch_sync", count, launches(count));
}

/* Iterates the Mandelbrot set with OpenACC, and says where and how fast. */
#include <openacc.h>
#include <stdio.h>
#include <time.h>

enum { SIDE = 2048, LIMIT = 256 };

static long count_iterations(void) {
  long total = 0;
#pragma acc parallel loop collapse(2) reduction(+ : total)
  for (int row = 0; row < SIDE; row++)
    for (int column = 0; column < SIDE; column++) {
      float re = 3.0f * column / SIDE - 2.0f, im = 3.0f * row / SIDE - 1.5f, x = re, y = im;
      int count = 0;
      for (; count < LIMIT && x * x + y * y <= 4.0f; count++) {
        float next = x * x - y * y + re;
        y = 2.0f * x * y + im;
        x = next;
      }
      total += count;
    }
  return total;
}

int main(void) {
  struct timespec start, end;
  count_iterations(); /* The first run also compiles the kernel. */
  clock_gettime(CLOCK_MONOTONIC, &start);
  long total = count_iterations();
  clock_gettime(CLOCK_MONOTONIC, &end);

  acc_device_t type = acc_get_device_type();
  printf("%s: %.1f million iterations in %.1f ms\n",
         type == acc_device_host ? "Host fallback" : acc_get_property_string(0, type, acc_property_name), total / 1e6,
         (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6);
}

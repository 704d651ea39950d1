/* Copies of every size arrive whole and in order, on either side of each threshold and of the staging buffers' end. */
#include <assert.h>
#include <openacc.h>
#include <stdlib.h>
#include <string.h>

static void fill(unsigned char *bytes, size_t size, unsigned seed) {
  for (size_t i = 0; i < size; i++) bytes[i] = (i + seed) * 2654435761u >> 24;
}

int main(void) {
  size_t sizes[] = {1, 65536, 65537, 300001, (1 << 20) - 1, 1 << 20, (8 << 20) + 5, (37 << 20) + 3};
  for (int k = 0; k < 8; k++) {
    size_t size = sizes[k];
    unsigned char *source = malloc(size), *expected[3], *results[3], *device[3];
    int queues[] = {acc_async_sync, 1, 2};
    for (int q = 0; q < 3; q++) {
      expected[q] = malloc(size), results[q] = calloc(size, 1), device[q] = acc_malloc(size);
      fill(expected[q], size, k + q);
      memcpy(source, expected[q], size);
      acc_memcpy_to_device_async(device[q], source, size, queues[q]);
      /* An upload has read its source, and does not overtake the download before it. */
      memset(source, 0, size);
      acc_memcpy_from_device_async(results[q], device[q], size, queues[q]);
      acc_memcpy_to_device_async(device[q], source, size, queues[q]);
    }
    acc_wait_all();
    for (int q = 0; q < 3; q++) {
      assert(memcmp(results[q], expected[q], size) == 0);
      free(expected[q]), free(results[q]), acc_free(device[q]);
    }
    free(source);
  }
}

/* An asynchronous upload has read its source on return, or follows the queued download that writes that source. */
#include "rules.h"

static void source_is_read_on_return(int *a, int n) {
  for (int i = 0; i < n; i++) a[i] = 1;
  dawdle(1);
#pragma acc update device(a[:n]) async(1)
  for (int i = 0; i < n; i++) a[i] = 2;
#pragma acc wait(1)
#pragma acc update self(a[:n])
  assert(all_are(a, n, 1));
}

static void upload_follows_download(int *a, int value, int queue) {
  int *copy = acc_malloc(LARGE * sizeof *a);
  dawdle(1);
  fill_on_device(a, LARGE, value, 1);
#pragma acc update self(a[:LARGE]) async(1)
  acc_memcpy_to_device_async(copy, a + LARGE / 2, LARGE / 2 * sizeof *a, queue);
  acc_wait_all();
  memset(a, 0, LARGE * sizeof *a);
  acc_memcpy_from_device(a, copy, LARGE / 2 * sizeof *a);
  assert(all_are(a, LARGE / 2, value));
  acc_free(copy);
}

int main(void) {
  int *a = malloc(LARGE * sizeof *a);
#pragma acc data create(a[:LARGE])
  {
    source_is_read_on_return(a, 1);
    source_is_read_on_return(a, 1000);
    source_is_read_on_return(a, LARGE);
    upload_follows_download(a, 3, 1);
    upload_follows_download(a, 4, 2);
    upload_follows_download(a, 5, acc_async_sync);
  }
}

/* The omp_target_* routines copy runs and boxes to, from and within the device. */
#include <assert.h>
#include <omp.h>
#include <string.h>

int main(void) {
  int host = omp_get_initial_device(), in[4][5][6], out[4][5][6];
  for (int i = 0; i < 120; i++) (&in[0][0][0])[i] = i + 1;
  void *first = omp_target_alloc(sizeof in, 0), *second = omp_target_alloc(sizeof in, 0);
  assert(omp_target_memcpy(first, in, sizeof in, 0, 0, 0, host) == 0);
  assert(omp_target_memcpy(second, first, sizeof in, 0, 0, 0, 0) == 0);
  assert(omp_target_memcpy(out, second, sizeof in, 0, 0, host, 0) == 0 && memcmp(in, out, sizeof in) == 0);

  /* Part of each row, whole rows, and whole planes. */
  size_t shape[] = {4, 5, 6}, zero[3] = {0}, boxes[][3] = {{2, 3, 4}, {2, 3, 6}, {2, 5, 6}};
  for (int b = 0; b < 3; b++) {
    size_t *box = boxes[b], corner[] = {1, 5 - box[1], 6 - box[2]};
    memset(out, 0, sizeof out);
    assert(omp_target_memcpy_rect(first, in, sizeof(int), 3, box, zero, corner, shape, shape, 0, host) == 0);
    assert(omp_target_memcpy_rect(second, first, sizeof(int), 3, box, corner, zero, shape, shape, 0, 0) == 0);
    assert(omp_target_memcpy_rect(out, second, sizeof(int), 3, box, corner, corner, shape, shape, host, 0) == 0);
    for (int i = 0; i < 4; i++)
      for (int j = 0; j < 5; j++)
        for (int k = 0; k < 6; k++)
          assert(out[i][j][k] == (i >= 1 && i < 3 && j >= corner[1] && k >= corner[2] ? in[i][j][k] : 0));
  }

  size_t rows[] = {20, 6}, box[] = {3, 2}, corner[] = {7, 1};
  assert(omp_target_memcpy(first, in, sizeof in, 0, 0, 0, host) == 0);
  assert(omp_target_memcpy_rect(out, first, sizeof(int), 2, box, zero, corner, rows, rows, host, 0) == 0);
  assert(out[0][0][0] == 44 && out[0][2][1] == 57 && out[0][2][2] == 0);

#if __GNUC__ >= 16
  omp_target_memset(first, 1, 8, 0);
  assert(omp_target_memcpy(out, first, 12, 0, 0, host, 0) == 0 && out[0][0][1] == 0x01010101 && out[0][0][2] == 3);
#endif
  omp_target_free(first, 0);
  omp_target_free(second, 0);
}

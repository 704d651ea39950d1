/* The shapes of loop that the SIMD compiler treats specially, each against the same loop on the host, at sizes around
   the widths of vectors. All values are small whole numbers, so no order of summing changes a result. */
#include <assert.h>
#include <stddef.h>
#include <string.h>

enum { MOST = 1100, ROOM = 40 * MOST };
typedef struct {
  double real[ROOM];
  int whole[ROOM];
  unsigned char bytes[ROOM];
} Data;
typedef void Loop(const Data *restrict in, Data *restrict out, int n, long m);

#define PRAGMA(...) _Pragma(#__VA_ARGS__)
/* Defines the loop twice: for the device, and without its directive for the host. */
#define LOOP(name, clauses, ...)                                                                      \
  __attribute__((noipa)) static void name(const Data *restrict in, Data *restrict out, int n, long m) { \
    double sum = 0, most = -1;                                                                        \
    PRAGMA(acc parallel loop copyin(in[:1]) copy(out[:1]) clauses) __VA_ARGS__;                       \
    out->real[ROOM - 1] = sum + most;                                                                 \
  }                                                                                                   \
  static void name##_on_host(const Data *restrict in, Data *restrict out, int n, long m) {            \
    double sum = 0, most = -1;                                                                        \
    __VA_ARGS__;                                                                                      \
    out->real[ROOM - 1] = sum + most;                                                                 \
  }
#define EACH for (int i = 0; i < n; i++)

LOOP(plain, , EACH out->real[i] = 2 * in->real[i] + i)
LOOP(backwards, , for (int i = n - 1; i >= 0; i--) out->real[i] = in->real[n - i])
LOOP(by_two, , for (size_t i = 0; i < (size_t)n; i += 2) out->real[i] = in->real[i] + in->real[i + 1])
LOOP(neighbours, , EACH out->bytes[i + 1] = (in->bytes[i] + 2 * in->bytes[i + 1] + in->bytes[i + 2]) / 4)
LOOP(reduced, reduction(+ : sum) reduction(max : most), EACH {
  sum += in->real[i] * in->real[i];
  most = in->real[i] > most ? in->real[i] : most;
})
LOOP(collapsed, collapse(2) reduction(+ : sum), EACH for (int j = 0; j < (int)m; j++) {
  out->real[i * (int)m + j] = in->real[i * 40 + j] + j;
  sum += i;
})
LOOP(strided, , EACH out->real[i * m] = in->real[i * m + 1])
LOOP(wide_vector, vector_length(128), EACH out->whole[i] = in->whole[i] % (int)m)
LOOP(private_array, , EACH {
  double powers[6];
  for (int k = 0; k < 6; k++) powers[k] = in->real[i] * k;
  for (int k = 1; k < 6; k++) powers[k] += powers[k - 1] + powers[5 - k];
  out->real[i] = powers[5];
})
LOOP(indexed_private_array, , EACH {
  int seen[40];
  for (int k = 0; k < m; k++) seen[k] = in->whole[i + k];
  out->whole[i] = seen[in->whole[i] % m];
})
LOOP(sparse_rows, gang vector, EACH {
  double row = 0;
  for (int k = 0; k < in->whole[i] % 5; k++) row += in->real[in->whole[8 * i + k]];
  out->real[i] = row;
})

__attribute__((noipa)) static void rows(const Data *restrict in, Data *restrict out, int n, long m) {
#pragma acc parallel loop gang copyin(in[:1]) copy(out[:1])
  EACH {
    double row = 0;
#pragma acc loop vector reduction(+ : row)
    for (int k = 0; k < in->whole[i] % 70; k++) row += in->real[i + k];
    out->real[i] = row;
  }
}

static void rows_on_host(const Data *restrict in, Data *restrict out, int n, long m) {
  EACH {
    out->real[i] = 0;
    for (int k = 0; k < in->whole[i] % 70; k++) out->real[i] += in->real[i + k];
  }
}

/* Each thread's update must be there when it looks, although the others' may be gathered elsewhere. */
static void count_and_look(const Data *in, int n) {
  int bins[8] = {0}, missing = 0, total = 0;
#pragma acc parallel loop num_gangs(1) copyin(in[:1]) copy(bins) reduction(+ : missing)
  EACH {
    int *bin = &bins[i < 500 ? in->whole[i] % 4 * 2 : 3];
#pragma acc atomic update
    *bin += 1;
    if (i > 900) missing += *bin < (i - 500) / 32;
  }
  for (int bin = 0; bin < 8; bin++) total += bins[bin];
  assert(total == n && missing == 0);
}

#define BOTH(name) {name, name##_on_host}

int main(void) {
  static Data in, out, expected;
  for (int i = 0; i < ROOM; i++) in.real[i] = in.whole[i] = in.bytes[i] = i * 2654435761u >> 24;
  Loop *loops[][2] = {BOTH(plain),   BOTH(backwards),   BOTH(by_two),      BOTH(neighbours),
                      BOTH(reduced), BOTH(collapsed),   BOTH(strided),     BOTH(wide_vector),
                      BOTH(rows),    BOTH(sparse_rows), BOTH(private_array), BOTH(indexed_private_array)};
  const int sizes[][2] = {{0, 1}, {1, 1}, {7, 3}, {31, 9}, {32, 10}, {33, 16}, {100, 37}, {1024, 1}, {MOST - 1, 12}};
  for (size_t loop = 0; loop < sizeof loops / sizeof *loops; loop++)
    for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++) {
      loops[loop][0](&in, &out, sizes[size][0], sizes[size][1]);
      loops[loop][1](&in, &expected, sizes[size][0], sizes[size][1]);
      assert(memcmp(&out, &expected, sizeof out) == 0);
    }
  count_and_look(&in, MOST);
}

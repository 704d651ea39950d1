/* Native atomics and multiplied divisions give the results of the loops and divisions that they replace. */
#include <assert.h>
#include <float.h>
#include <math.h>

static void subnormals_are_summed(int n) {
  float sum = FLT_TRUE_MIN, updated = 0;
#pragma acc parallel loop gang vector reduction(+ : sum) copy(updated)
  for (int i = 0; i < n; i++) {
    sum += FLT_TRUE_MIN;
#pragma acc atomic update
    updated -= FLT_TRUE_MIN;
  }
  assert(sum == (n + 1) * FLT_TRUE_MIN && updated == -n * FLT_TRUE_MIN);
}

static void extremes_pass_over_nan(int n) {
  double most = NAN, least = 1;
#pragma acc parallel loop gang vector reduction(max : most) reduction(min : least)
  for (int i = 0; i < n; i++) {
    most = fmax(most, i - 1000.0);
    least = fmin(least, i == 3 ? NAN : -i);
  }
  assert(most == n - 1001 && least == 1 - n);
}

static void every_ticket_is_drawn_once(int n) {
  static char drawn[1000];
  double next = 0;
#pragma acc parallel loop gang vector copy(next, drawn)
  for (int i = 0; i < n; i++) {
    double ticket;
#pragma acc atomic capture
    ticket = next++;
    drawn[(int) ticket]++;
  }
  for (int i = 0; i < n; i++)
    assert(drawn[i] == 1);
}

static void collapsed_loops_visit_each_point_once(long rows, unsigned columns, int depth) {
  static char visits[9][50][7];
#pragma acc parallel loop gang vector collapse(3) num_gangs(2) copy(visits)
  for (long i = rows - 1; i >= 0; i--)
    for (unsigned j = 0; j < columns; j++)
      for (int k = -depth; k < depth; k += 2)
        visits[i][j][(k + depth) / 2]++;
  for (int i = 0; i < 9; i++)
    for (unsigned j = 0; j < 50; j++)
      for (int k = 0; k < 7; k++) {
        assert(visits[i][j][k] == (i < rows && j < columns && k < depth));
        visits[i][j][k] = 0;
      }
}

int main(void) {
  volatile int n = 777;
  subnormals_are_summed(n);
  extremes_pass_over_nan(n);
  every_ticket_is_drawn_once(n);
  for (volatile int depth = 1; depth <= 7; depth += 3)
    collapsed_loops_visit_each_point_once(depth + 2, 49 / depth, depth);
  return 0;
}

/* Each lane adds to its own copy of `sum`, so there is no race in memory. */
enum { N = 100 };
double matrix[N][N], sums[N];

int main(void) {
#pragma acc parallel loop gang copyin(matrix) copyout(sums)
  for (int i = 0; i < N; i++) {
    double sum = 0;
#ifdef FIXED
#pragma acc loop vector reduction(+ : sum)
#else
#pragma acc loop vector
#endif
    for (int j = 0; j < N; j++)
      sum += matrix[i][j]; /* expect race: nothing combines their parts */
    sums[i] = sum;
  }
}

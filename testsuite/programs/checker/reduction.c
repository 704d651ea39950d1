/* All threads add to one total. */
enum { N = 1000 };
double a[N], total;

int main(void) {
  for (int i = 0; i < N; i++) a[i] = i;
#ifdef FIXED
#pragma acc parallel loop copyin(a) reduction(+ : total)
#else
#pragma acc parallel loop copyin(a) copy(total)
#endif
  for (int i = 0; i < N; i++)
    total += a[i]; /* expect race: offset 0 of `total` */
}

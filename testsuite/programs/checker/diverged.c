/* The host changes its copy of what a kernel wrote, between two kernels. */
enum { N = 1000 };
int a[N], b[N];

int main(void) {
#pragma acc data create(a) copyout(b)
  {
#pragma acc parallel loop
    for (int i = 0; i < N; i++) a[i] = i;
#ifdef FIXED
#pragma acc serial
#endif
    a[10] = -1;
#pragma acc parallel loop
    for (int i = 0; i < N; i++)
      b[i] = 2 * a[i]; /* expect diverged: offset 40 of `a` */
  }
}

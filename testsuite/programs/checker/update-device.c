/* The host changes one element after the upload. */
enum { N = 1000 };
double a[N], b[N];

int main(void) {
#pragma acc data copyin(a)
  {
    a[500] = 2;
#ifdef FIXED
#pragma acc update device(a[500:1])
#endif
#pragma acc parallel loop copyout(b)
    for (int i = 0; i < N; i++)
      b[i] = a[i]; /* expect stale-data: reads 8 bytes at offset 4000 of `a` */
  }
}

/* One queue reads what another writes. */
enum { N = 1000 };
int a[N], b[N];

int main(void) {
#pragma acc data create(a) copyout(b)
  {
#pragma acc parallel loop async(1)
    for (int i = 0; i < N; i++) a[i] = i;
#ifdef FIXED
#pragma acc parallel loop async(2) wait(1)
#else
#pragma acc parallel loop async(2)
#endif
    for (int i = 0; i < N; i++)
      b[i] = a[i]; /* expect queue-conflict: wait.c:9 .* writes it on `async\(1\)`.*add `wait\(1\)` */
#pragma acc wait
  }
}

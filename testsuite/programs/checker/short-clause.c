/* The clause for `a` is too short, so the loop runs on into `b`, which libgomp put in the same block. */
enum { N = 1000 };
double a[N], b[N], sum[N];

int main(void) {
#ifdef FIXED
#pragma acc parallel loop copyin(a[:N], b[:N]) copyout(sum[:N])
#else
#pragma acc parallel loop copyin(a[:N - 4], b[:N]) copyout(sum[:N])
#endif
  for (int i = 0; i < N; i++)
    sum[i] = a[i] + b[i]; /* expect out-of-bounds: reads 8 bytes at offset 7968 of `a` \(7968 bytes\) */
}

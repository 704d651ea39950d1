/* A `create` between two small uploads gets garbage, because libgomp merges them. */
enum { N = 64 };
int a[N], b[N], c[N];

int main(void) {
  for (int i = 0; i < N; i++) a[i] = b[i] = c[i] = 7001 + i;
#ifdef FIXED
#pragma acc data copyin(a) copyin(b) copy(c)
#else
#pragma acc data copyin(a) create(b) copy(c)
#endif
#pragma acc parallel loop
  for (int i = 0; i < N; i++)
    c[i] += a[i] * b[i]; /* expect uninitialized: of `b` */
}

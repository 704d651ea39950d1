/* `copyout` stands where `copy` was meant. */
enum { N = 1000 };
float a[N];

int main(void) {
#ifdef FIXED
#pragma acc parallel loop copy(a)
#else
#pragma acc parallel loop copyout(a)
#endif
  for (int i = 0; i < N; i++)
    a[i] += 1; /* expect uninitialized: offset 0 of `a` */
}

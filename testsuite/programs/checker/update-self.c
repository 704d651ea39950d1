/* The results stay on the device until it frees them. */
enum { N = 1000 };
int a[N];

int main(void) {
#pragma acc data create(a)
  {
#pragma acc parallel loop
    for (int i = 0; i < N; i++)
      a[i] = i; /* expect unread-result: offset 0 of `a` */
#ifdef FIXED
#pragma acc update self(a)
#endif
  }
}

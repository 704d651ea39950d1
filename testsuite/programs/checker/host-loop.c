/* A loop has lost its directive, and the end of the data region wipes out its results. */
enum { N = 1000 };
int a[N];

int main(void) {
#pragma acc data copy(a) /* expect host-overwritten: undoes a change that the host has made */
#ifdef FIXED
#pragma acc parallel loop
#endif
  for (int i = 0; i < N; i++) a[i] = i;
}

/* One worker calls a routine that needs them all. The pointer hides that from GCC. */
int a[100];

#pragma acc routine worker
void fill(int *values) {
#pragma acc loop worker /* expect barrier: not all threads reach a barrier */
  for (int i = 0; i < 100; i++) values[i] = i;
}

int main(void) {
#pragma acc parallel num_workers(4) copy(a)
  {
#ifdef FIXED
    fill(a);
#else
    void (*volatile routine)(int *) = fill;
#pragma acc loop worker
    for (int i = 0; i < 1; i++) routine(a);
#endif
  }
}

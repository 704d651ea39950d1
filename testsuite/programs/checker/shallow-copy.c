/* A struct is copied without the array that its member points to. */
enum { N = 1000 };
double data[N];

int main(void) {
  struct { int count; double *values; } list = {N, data};
#pragma acc data copyin(list)
#ifdef FIXED
#pragma acc parallel loop copy(list.values[:N])
#else
#pragma acc parallel loop
#endif
  for (int i = 0; i < list.count; i++)
    list.values[i] = i; /* expect host-pointer: which is the host's `data` */
}

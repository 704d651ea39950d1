/* The workers share one scratch array. */
enum { N = 12 };
int scratch[50], out[N];

int main(void) {
#ifdef FIXED
#pragma acc parallel loop worker copyout(out) private(scratch)
#else
#pragma acc parallel loop worker copyout(out) create(scratch)
#endif
  for (int i = 0; i < N; i++) {
#pragma acc loop seq
    for (int k = 0; k < 50; k++)
      scratch[k] = i + k; /* expect race: workers use the same memory */
    out[i] = 0;
#pragma acc loop seq
    for (int k = 0; k < 50; k++) out[i] += scratch[(7 * k + i) % 50];
  }
}

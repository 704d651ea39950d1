/* The lanes of one warp count into the same bins, and all happen to store the same number. */
enum { N = 32 };
int keys[N], bins[4];

int main(void) {
  for (int i = 0; i < N; i++) keys[i] = i % 4;
#pragma acc parallel loop vector copyin(keys) copy(bins)
  for (int i = 0; i < N; i++)
#ifdef FIXED
#pragma acc atomic
#endif
    bins[keys[i]]++; /* expect race: vector lanes use the same memory */
}

/* A recursion steps over the number at which it should end. */
#pragma acc routine seq
__attribute__((noipa)) int descend(int n) {
  return n == 0 ? 1 : 1000 / descend(n - 2); /* expect stack-overflow: limit the recursion */
}

int main(void) {
#ifdef FIXED
  int n = 10;
#else
  int n = 11;
#endif
#pragma acc serial copy(n)
  n = descend(n);
}

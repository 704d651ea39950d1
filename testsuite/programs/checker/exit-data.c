/* Data enters the device and never leaves. */
int a[100];

int main(void) {
#pragma acc enter data copyin(a) /* expect still-mapped: `a` \(400 bytes\) */
  int first;
#pragma acc serial present(a) copyout(first)
  first = a[0];
#ifdef FIXED
#pragma acc exit data delete(a)
#endif
  return first;
}

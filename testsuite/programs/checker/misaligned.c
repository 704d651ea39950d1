/* A number is read from the middle of a buffer of bytes. */
_Alignas(8) char bytes[64];

int main(void) {
#ifdef FIXED
  volatile int at = 8;
#else
  volatile int at = 6;
#endif
  int offset = at, value;
#pragma acc serial copyin(bytes) copyout(value)
  value = *(int *)(bytes + offset); /* expect misaligned: offset 6 of `bytes` */
  return value;
}

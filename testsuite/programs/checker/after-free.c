/* A struct keeps a pointer to data that has left the device. */
double data[100];

int main(void) {
  struct { double *values; } list = {data};
  double first;
#pragma acc enter data copyin(data)
#pragma acc enter data copyin(list)
#pragma acc enter data attach(list.values)
#ifndef FIXED
#pragma acc exit data delete(data)
#endif
#pragma acc serial present(list) copyout(first)
  first = list.values[2]; /* expect use-after-free: reads 8 bytes at offset 16 */
#pragma acc exit data delete(data, list)
  return first;
}

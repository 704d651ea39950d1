/* Succeeds only if its one region, OpenACC or OpenMP, runs on a device. */
#include <stdio.h>
#ifdef _OPENACC
#include <openacc.h>
#else
#include <omp.h>
#endif

int main(void) {
  int on_device = 0;
#ifdef _OPENACC
#pragma acc parallel copyout(on_device)
  on_device = acc_on_device(acc_device_nvidia);
#else
#pragma omp target map(from : on_device)
  on_device = !omp_is_initial_device();
#endif
  if (!on_device) fputs("the region ran on the host\n", stderr);
  return !on_device;
}

/* Prints whether the process is privileged, as a setuid one is, and how many devices the plugin finds. */
#include <assert.h>
#include <dlfcn.h>
#include <openacc.h>
#include <stdio.h>
#include <sys/auxv.h>

int main(void) {
  int devices = acc_get_num_devices(acc_device_nvidia);
  assert(dlopen("libgomp-plugin-nvptx.so.1", RTLD_LAZY | RTLD_NOLOAD));
  printf("%lu %d", getauxval(AT_SECURE), devices);
}

/* A program's own LLVM does not disturb ours: neither one that is linked in, nor its use of the same library. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

/* These stand for a copy that is linked in and exported. */
void LLVMContextCreate(void) {
  abort();
}

void _ZN4llvm11LLVMContextC1Ev(void) {
  abort();
}

static int is_llvm(struct dl_phdr_info *library, size_t size, void *path) {
  (void)size;
  *(const char **)path = library->dlpi_name;
  return strstr(library->dlpi_name, "libLLVM") != NULL;
}

int main(void) {
  check_device_works(1000);

  const char *path;
  assert(dl_iterate_phdr(is_llvm, &path));
  void *llvm = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  void *(*create)(void) = dlsym(llvm, "LLVMContextCreate");
  void (*dispose)(void *) = dlsym(llvm, "LLVMContextDispose");
  void *context = create();
  int value = 1;
#pragma acc serial copy(value)
  value += 1;
  dispose(context);
  dlclose(llvm);
#pragma acc serial copy(value)
  value *= 3;
  assert(value == 6);
}

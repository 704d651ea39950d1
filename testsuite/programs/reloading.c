/* Opens, uses and closes a library of OpenACC code again and again, the last time with its work still queued. */
#include <assert.h>
#include <dlfcn.h>
#include <openacc.h>

enum { N = 10000, LIVES = 4 };

int main(int argc, char **argv) {
  assert(argc == 2);
  static int array[N];
  for (int i = 0; i < N; i++) array[i] = i;
  int *device = acc_copyin(array, sizeof array);
  for (int life = 0; life < LIVES; life++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    assert(library);
    void (*scale)(int *, int, int) = dlsym(library, "scale");
    scale(device, N, 2);
    if (life + 1 < LIVES) acc_wait_all();
    assert(dlclose(library) == 0);
  }
  acc_wait_all();
  acc_copyout(array, sizeof array);
  for (int i = 0; i < N; i++) assert(array[i] == i << LIVES);
}

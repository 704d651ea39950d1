/* What later releases of GCC have added to an image. Under an older compiler those parts drop out. */
#include <assert.h>
#include <omp.h>
#include <string.h>

#if __GNUC__ >= 13
#pragma omp requires reverse_offload
#endif

int twice(int x) { return 2 * x; }
static int where(void) { return omp_is_initial_device() ? 1 : 2; }
static int constructed;
#pragma omp declare target(constructed)
#if __GNUC__ >= 14
#pragma omp declare target enter(twice) indirect
#endif

#if __GNUC__ >= 15
#pragma omp begin declare target
__attribute__((constructor)) void construct(void) { constructed = where(); }
#pragma omp end declare target
#endif

int main(void) {
  int value = 0;
#pragma omp target map(from : value)
  value = omp_is_initial_device() ? 0 : twice(2);
  assert(value == 4);

#if __GNUC__ >= 13
#pragma omp target map(from : value)
  value = omp_get_device_num() + 1;
  assert(value == 1);
#pragma omp target map(value)
  {
    int local = 10;
#pragma omp target device(ancestor : 1) map(local)
    local += where();
    value = local;
  }
  assert(value == 11);
#endif

#if __GNUC__ >= 14
  int (*volatile pointer)(int) = twice, (*function)(int) = pointer;
#pragma omp target map(value) firstprivate(function)
  {
    omp_alloctrait_t trait = {omp_atk_access, omp_atv_cgroup};
    int *fast = omp_alloc(sizeof *fast, omp_init_allocator(omp_low_lat_mem_space, 1, &trait));
    *fast = function(value);
    value = *fast;
  }
  assert(value == 22);
#endif

#if __GNUC__ >= 15
#pragma omp target map(from : value)
  value = constructed;
  assert(value == 2 && omp_get_device_from_uid(omp_get_uid_from_device(0)) == 0);

  omp_interop_t object;
  omp_interop_rc_t code;
#pragma omp interop init(targetsync, prefer_type("sycl", "cuda_driver") : object)
  assert(strcmp(omp_get_interop_str(object, omp_ipr_fr_name, &code), "cuda_driver") == 0);
  assert(omp_get_interop_ptr(object, omp_ipr_targetsync, &code) && code == omp_irc_success);
#pragma omp interop use(object)
#pragma omp interop destroy(object)
#endif
}

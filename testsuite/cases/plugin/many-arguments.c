/* A kernel may have more mappings than any fixed buffer has room for. */
#include <assert.h>
#include <openacc.h>

#define EIGHT(f, x) f(x##0) f(x##1) f(x##2) f(x##3) f(x##4) f(x##5) f(x##6) f(x##7)
#define SIXTY_FOUR(f, x) EIGHT(f, x##0) EIGHT(f, x##1) EIGHT(f, x##2) EIGHT(f, x##3) \
                         EIGHT(f, x##4) EIGHT(f, x##5) EIGHT(f, x##6) EIGHT(f, x##7)
#define ALL(f) SIXTY_FOUR(f, 10) SIXTY_FOUR(f, 11) SIXTY_FOUR(f, 12) SIXTY_FOUR(f, 13) SIXTY_FOUR(f, 14) \
               SIXTY_FOUR(f, 15) SIXTY_FOUR(f, 16) SIXTY_FOUR(f, 17) SIXTY_FOUR(f, 18)
#define DECLARE(x) int v##x = x + argc;
#define ADD(x) +v##x

int main(int argc, char **argv) {
  ALL(DECLARE)
  for (int queue = acc_async_sync; queue < 0; queue++) {
    int sum = 0;
#pragma acc parallel copyout(sum) num_gangs(1) async(queue)
    sum = ALL(ADD);
    acc_wait_all();
    assert(sum == ALL(ADD));
  }
}

/* Code outside a gang loop runs once for each gang that acc_prof and GOMP_DEBUG report. */
#include <acc_prof.h>

#include "rules.h"

static size_t reported;

static void on_launch(acc_prof_info *info, acc_event_info *event, acc_api_info *api) {
  reported = event->launch_event.num_gangs;
}

int main(void) {
  int a[40], runs = 0, n = 40;
  acc_prof_register(acc_ev_enqueue_launch_start, on_launch, acc_reg);
#pragma acc parallel copy(runs) copyout(a)
  {
#pragma acc atomic
    runs++;
#pragma acc loop gang vector
    for (int i = 0; i < n; i++) a[i] = i;
  }
  assert(runs == reported && a[39] == 39);
  printf("unspecified: %d\n", runs);

  runs = 0;
#pragma acc parallel copy(runs) num_gangs(n - 3)
#pragma acc atomic
  runs++;
  assert(runs == 37 && reported == 37);
}

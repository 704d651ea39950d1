/* A struct is copied without its member. The host fallback shares memory, so there the bug passes. */
struct series { double *values; int count; };
static double samples[100];

int main(void) {
  struct series series = {samples, 100};
#pragma acc parallel loop copy(series) async(3)
  for (int i = 0; i < series.count; i++) series.values[i] = i;
#pragma acc wait
}

/* A 5 x 5 filter over a batch of images, then each image's energy: gang, worker and vector nests. */
#include "workload.h"

enum { SIDE = 128, TAPS = 5, PADDED = SIDE + TAPS - 1 };
typedef float Input[PADDED][PADDED], Output[SIDE][SIDE], Filter[TAPS][TAPS];

static void convolve(const Input *restrict in, const Filter *restrict filter, Output *restrict out, int images) {
#pragma acc parallel loop gang present(in[:images], filter[:images], out[:images])
#pragma omp parallel for
  for (int image = 0; image < images; image++)
#pragma acc loop worker
    for (int y = 0; y < SIDE; y++)
#pragma acc loop vector
#pragma omp simd
      for (int x = 0; x < SIDE; x++) {
        float sum = 0;
        for (int j = 0; j < TAPS; j++)
          for (int i = 0; i < TAPS; i++) sum += filter[image][j][i] * in[image][y + j][x + i];
        out[image][y][x] = sum > 0 ? sum : 0;
      }
}

static void measure_energy(const Output *restrict out, double *restrict energy, int images) {
#pragma acc parallel loop gang present(out[:images], energy[:images])
#pragma omp parallel for
  for (int image = 0; image < images; image++) {
    double sum = 0;
#pragma acc loop worker reduction(+ : sum)
    for (int y = 0; y < SIDE; y++)
#pragma acc loop vector reduction(+ : sum)
#pragma omp simd reduction(+ : sum)
      for (int x = 0; x < SIDE; x++) sum += (double)out[image][y][x] * out[image][y][x];
    energy[image] = sum;
  }
}

int main(int argc, char **argv) {
  int images = size_arg(argc, argv, 4096);
  Input *in = malloc(images * sizeof *in);
  Filter *filter = malloc(images * sizeof *filter);
  Output *out = calloc(images, sizeof *out);
  double *energy = calloc(images, sizeof *energy);
  for (long k = 0; k < (long)images * PADDED * PADDED; k++) ((float *)in)[k] = noise(k);
  for (long k = 0; k < (long)images * TAPS * TAPS; k++) ((float *)filter)[k] = noise(~k) - 0.45;
#pragma acc data copyin(in[:images], filter[:images]) copyout(out[:images], energy[:images])
  MEASURE("convolve", 1, (convolve(in, filter, out, images), measure_energy(out, energy, images)));
  for (int image = 0; image < images; image += 7) {
    double expected = 0;
    for (int at = 0; at < SIDE * SIDE; at++) {
      double sum = 0;
      for (int k = 0; k < TAPS * TAPS; k++)
        sum += filter[image][k / TAPS][k % TAPS] * in[image][at / SIDE + k / TAPS][at % SIDE + k % TAPS];
      CHECK(close_to(out[image][at / SIDE][at % SIDE], fmax(sum, 0), 1e-5));
      expected += sum > 0 ? sum * sum : 0;
    }
    CHECK(close_to(energy[image], expected, 1e-5));
  }
}

// One row of ../mandelbrot.c, for the benchmark to set beside oxacc's SIMD compiler.
export void draw_row(uniform int row[], uniform int n, uniform float step, uniform float im, uniform int limit) {
  foreach (column = 0 ... n) {
    float re = column * step - 2.0f;
    float x = re, y = im;
    int count = 0;
    for (; count < limit && x * x + y * y <= 4.0f; count++) {
      float next = x * x - y * y + re;
      // Lanes that have escaped are never read again, so ISPC need not blend them.
      unmasked {
        y = 2.0f * x * y + im;
        x = next;
      }
    }
    row[column] = count;
  }
}

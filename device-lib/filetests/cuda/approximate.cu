// The approximate maths, to three places, and the conversions.
// buffer: u32 0*12
// expect: 479 878 1649 -1000 1414 167 707 1000 0 1 -1 500
// scalar: f32 0.5

__device__ int thousandths(float x) { return __float2int_rn(1000 * x); }

extern "C" __global__ void kernel(int *out, float half)
{
    out[0] = thousandths(__sinf(half));
    out[1] = thousandths(__cosf(half));
    out[2] = thousandths(__expf(half));
    out[3] = thousandths(__log2f(half));
    out[4] = thousandths(rsqrtf(half));
    out[5] = thousandths(__fdividef(half, 3));
    out[6] = thousandths(__fsqrt_rd(half));
    out[7] = thousandths(__saturatef(half * 7));
    out[8] = __float2int_rn(half);
    out[9] = __double2ll_ru(half);
    out[10] = floorf(-half);
    out[11] = thousandths(fminf(half, __int_as_float(0x7fc00000)));
}

// Warp operations, atomics and the integer intrinsics.
// block: 32
// buffer: u32 0*14
// expect: 496 0x11111111 0x88888888 31 32 0x1e6a2c48 13 3 0x56ef1278 0x78abcdef 0x0c379aaa 0x12345678 16 3
// scalar: u32 0x12345678
// scalar: u32 0xabcdef01

extern "C" __global__ void kernel(unsigned *out, unsigned a, unsigned b)
{
    const unsigned all = 0xffffffff, lane = threadIdx.x;
    unsigned sum = lane;
    for (int distance = warpSize / 2; distance > 0; distance /= 2)
        sum += __shfl_down_sync(all, sum, distance);
    unsigned fourths = __ballot_sync(all, lane % 4 == 0), alike = __match_any_sync(all, lane % 4);
    unsigned odd = __syncthreads_count(lane % 2), neighbour = __shfl_xor_sync(all, lane, 3, 8);
    if (lane == 3)
        out[2] = alike;
    atomicMax(&out[3], lane);
    atomicAdd(&out[4], 1);
    if (lane == 0) {
        out[0] = sum;
        out[1] = fourths;
        out[5] = __brev(a);
        out[6] = __popc(a);
        out[7] = __clz(a);
        out[8] = __byte_perm(a, b, 0x1530);
        out[9] = __funnelshift_r(b, a, 8);
        out[10] = __umulhi(a, b);
        out[11] = ((unsigned __int128) a << 64 | b) * (b & 1) >> 64;
        out[12] = odd;
        out[13] = neighbour;
    }
}

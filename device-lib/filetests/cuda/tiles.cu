// Vector loads, constant memory, dynamic shared memory and a grid of three dimensions.
// grid: 2 1 2
// block: 1 2 1
// shared: 32
// buffer: f32 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
// buffer: f64 0*16
// expect: 36 1 20 1 68 11 52 11 100 101 84 101 132 111 116 111
// scalar: f32 0.5

__constant__ float weights[4] = {4, 2, 1, 1};

extern "C" __global__ void kernel(const float4 *__restrict__ in, double2 *out, float scale)
{
    extern __shared__ float4 tile[];
    unsigned first = (blockIdx.z * gridDim.x + blockIdx.x) * blockDim.y;
    tile[threadIdx.y] = in[first + threadIdx.y];
    __syncthreads();
    float4 other = tile[blockDim.y - 1 - threadIdx.y];
    float sum = other.x * weights[0] + other.y * weights[1] + other.z * weights[2] + other.w * weights[blockDim.y + 1];
    out[first + threadIdx.y] = make_double2(sum * scale + 12.5f, blockIdx.z * 100 + blockIdx.x * 10 + gridDim.y);
}

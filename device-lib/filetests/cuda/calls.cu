// Structures and small integers as arguments and results, recursion, indirect calls, a switch and a local array.
// block: 4
// buffer: u64 0*24
// expect: 1007 1 -6 100 0 97 1009 1 -8 -7 11 98 1011 2 -10 49 44 99 1013 6 -12 3 99 100
// scalar: u32 7

struct Triple { char tag; short count; double weight; };
struct __attribute__((packed)) Labelled { char first; const char *text; };

__device__ const char letters[] = "abcd";
__device__ Labelled labelled = {'x', letters};

__device__ __noinline__ Triple heavier(Triple from, signed char step)
{
    return {char(from.tag + step), short(from.count + 1000), from.weight * 2};
}

__device__ __noinline__ long factorial(unsigned short n) { return n < 2 ? 1 : n * factorial(n - 1); }

__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*operations[])(int) = {twice, negated};

extern "C" __global__ void kernel(long *out, int seven)
{
    int lane = threadIdx.x;
    out += 6 * lane;
    Triple result = heavier({char(lane), 7, lane * 0.5}, lane - 100);
    out[0] = result.count + (signed char) result.tag + 100 + long(result.weight) - lane;
    out[1] = factorial(lane);
    out[2] = operations[seven - 6](operations[seven - 7](lane + 3));
    switch (lane + seven) {
    case 7: out[3] = 100; break;
    case 8: out[3] = -seven; break;
    case 9: out[3] = seven * seven; break;
    case 10: out[3] = 22 / seven; break;
    case 11: out[3] = 5; break;
    default: __trap();
    }
    int squares[16];
    for (int i = 0; i < seven; i++)
        squares[i] = 11 * i * i;
    out[4] = squares[lane];
    out[5] = labelled.text[lane];
}

// What every kernel has: its one argument, and the functions of a formula.

template <int COUNT>
struct Operands {
    void* at[COUNT];
};

__device__ __forceinline__ float relu(float x) { return x < 0.f ? 0.f : x; }

__device__ __forceinline__ float sigmoid(float x) {
    const float e = expf(-fabsf(x));
    return (x > 0.f ? 1.f : e) / (1.f + e);
}

__device__ __forceinline__ float softplus(float x) { return relu(x) + log1pf(expf(-fabsf(x))); }

// Stores value(i) for each i in [begin, end) with all THREADS of the block. A thread computes BATCH
// values before it stores any: a store might alias the next load, and would make that wait.
template <int THREADS, int BATCH, class Value, class Store>
__device__ __forceinline__ void each(unsigned begin, unsigned end, Value value, Store store) {
#pragma unroll 1
    for (unsigned i = begin + threadIdx.x; i < end; i += BATCH * THREADS) {
        float values[BATCH];
#pragma unroll
        for (int k = 0; k < BATCH; k++) values[k] = value(min(i + k * THREADS, end - 1));
#pragma unroll
        for (int k = 0; k < BATCH; k++)
            if (i + k * THREADS < end) store(i + k * THREADS, values[k]);
    }
}

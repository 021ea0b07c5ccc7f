// The steps of a chain that are more than a formula.

struct Sum {
    static __device__ __forceinline__ float of(float a, float b) { return a + b; }
};

struct Max {
    static __device__ __forceinline__ float of(float a, float b) { return b > a || b != b ? b : a; }
};

// Stores the reduction of term(i, 0 … TERMS − 1) for each i in [begin, end), in a fixed order.
// GROUP ≤ TERMS threads share each i. They are neighbours if its terms are, so that loads coalesce.
template <int THREADS, class Reduction, int TERMS, int GROUP, bool NEIGHBOURS, class Term, class Store>
__device__ __forceinline__ void reduce(unsigned begin, unsigned end, float* partial, Term term, Store store) {
    constexpr unsigned AT_ONCE = THREADS / GROUP, APART = NEIGHBOURS ? 1 : AT_ONCE;
    const unsigned member = NEIGHBOURS ? threadIdx.x % GROUP : threadIdx.x / AT_ONCE;
    const unsigned own = NEIGHBOURS ? threadIdx.x / GROUP : threadIdx.x % AT_ONCE;
#pragma unroll 1
    for (unsigned first = begin; first < end; first += AT_ONCE) {
        const unsigned i = min(first + own, end - 1);
        float result = term(i, member);
#pragma unroll 4
        for (unsigned k = member + GROUP; k < TERMS; k += GROUP) result = Reduction::of(result, term(i, k));
#pragma unroll
        for (unsigned half = GROUP / 2; half > 0; half /= 2) {
            if (member >= half && member < 2 * half) partial[threadIdx.x] = result;
            __syncthreads();  // the upper half has handed over
            if (member < half) result = Reduction::of(result, partial[threadIdx.x + half * APART]);
        }
        if (member == 0 && first + own < end) store(i, result);
        if (GROUP > 1) __syncthreads();  // `partial` is free again
    }
}

template <int TERMS, class Left, class Right>
__device__ __forceinline__ float dot(Left left, Right right) {
    float sum = 0.f;
#pragma unroll 4
    for (unsigned k = 0; k < TERMS; k++) sum = fmaf(left(k), right(k), sum);
    return sum;
}

// Draw i of the stream, as in `noise.rs`.
template <bool NORMAL>
__device__ __forceinline__ float noise(const unsigned* key, unsigned stream, unsigned i) {
    unsigned k0 = key[0], k1 = key[1], c0 = i / 4, c1 = stream, c2 = key[2], c3 = key[3];
    for (int round = 0; round < 10; round++) {
        const unsigned long long p = c0 * 0xD2511F53ull, q = c2 * 0xCD9E8D57ull;
        c0 = unsigned(q >> 32) ^ c1 ^ k0, c1 = unsigned(q);
        c2 = unsigned(p >> 32) ^ c3 ^ k1, c3 = unsigned(p);
        k0 += 0x9E3779B9u, k1 += 0xBB67AE85u;
    }
    const double u = (((i & 2 ? c2 : c0) >> 9) + 0.5) / 8388608.0, v = (((i & 2 ? c3 : c1) >> 9) + 0.5) / 8388608.0;
    if (!NORMAL) return float(i & 1 ? v : u);
    return float(sqrt(-2.0 * log(u)) * (i & 1 ? sinpi(2.0 * v) : cospi(2.0 * v)));
}

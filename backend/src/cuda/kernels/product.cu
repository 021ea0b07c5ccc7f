// C = A·Bᵀ for any layouts: every convolution and every large matrix product.
//
// A Shape gives M, N and K, the layouts A, B and C, and PART: the length of the parts that K is cut
// into. Each part has its own M×N result. Within a part, every tiling adds in the same order.

enum Precision { F32, TF32, BF16 };

// The length of K that a block holds at a time, and how many such slabs are on their way at once.
constexpr int SLAB = 16, SLABS = 3;

// SIZE×SLAB elements of a factor in shared memory. They keep the orientation that they have in global
// memory, and the padding puts the 32 elements that a warp reads at once into 32 banks.
template <class Layout, int SIZE>
struct Slab {
    static constexpr int LINES = Layout::ALONG_K ? SIZE : SLAB, LINE = Layout::ALONG_K ? SLAB : SIZE;
    static constexpr int PITCH = LINE + (Layout::ALONG_K ? 4 : 8), FLOATS = LINES * PITCH;

    static __device__ __forceinline__ int at(int outer, int k) { return Layout::ALONG_K ? outer * PITCH + k : k * PITCH + outer; }

    template <int THREADS>
    static __device__ __forceinline__ void fetch(float* slab, const float* factor, int first, int outer_end, int k_first, int k_end) {
        constexpr int RUN = Layout::RUN, ROUNDS = (SIZE * SLAB / RUN + THREADS - 1) / THREADS;
#pragma unroll 4
        for (int round = 0; round < ROUNDS; round++) {
            const unsigned element = (round * THREADS + threadIdx.x) * RUN;
            if (element >= SIZE * SLAB) break;
            const int outer = Layout::ALONG_K ? element / LINE : element % LINE, k = Layout::ALONG_K ? element % LINE : element / LINE;
            const int from = first + outer < outer_end && k_first + k < k_end ? Layout::at(first + outer, k_first + k) : -1;
            copy_async<RUN>(slab + at(outer, k), factor + max(from, 0), from < 0);
        }
    }
};

// A block computes TILE_M×TILE_N with WARPS_M×WARPS_N warps, each of which has a grid of the tensor
// cores' 16×8 tiles. In such a tile, lane 4g + t owns rows g and g + 8 of columns 2t and 2t + 1.
template <class Shape, Precision PRECISION, int TILE_M, int TILE_N, int WARPS_M, int WARPS_N>
struct Tiled {
    using A = Slab<typename Shape::A, TILE_M>;
    using B = Slab<typename Shape::B, TILE_N>;
    static constexpr int THREADS = 32 * WARPS_M * WARPS_N, ROWS = TILE_M / WARPS_M / 16, COLUMNS = TILE_N / WARPS_N / 8;
    static constexpr int STAGE = A::FLOATS + B::FLOATS, RESULT_PITCH = TILE_N + 8;
    static constexpr int SHARED = SLABS * STAGE > TILE_M * RESULT_PITCH ? SLABS * STAGE : TILE_M * RESULT_PITCH;

    // Adds one slab's product to the sums of the lane whose warp starts at (row, column).
    static __device__ __forceinline__ void multiply(float (&sums)[ROWS][COLUMNS][4], const float* a, const float* b, int row, int column) {
        const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
        if constexpr (PRECISION == F32) {
#pragma unroll 4
            for (int k = 0; k < SLAB; k++)
#pragma unroll
                for (int i = 0; i < ROWS; i++)
#pragma unroll
                    for (int j = 0; j < COLUMNS; j++)
#pragma unroll
                        for (int e = 0; e < 4; e++) {
                            const float left = a[A::at(row + 16 * i + g + e / 2 * 8, k)];
                            sums[i][j][e] = fmaf(left, b[B::at(column + 8 * j + 2 * t + e % 2, k)], sums[i][j][e]);
                        }
        } else {
            // A register holds k = t or t + 4. In bf16 it also holds that k + 8: the instruction takes
            // the two for neighbours, which changes nothing since both factors agree.
            const auto operand = [](const float* slab, int at, int eight_on) {
                if constexpr (PRECISION == BF16) return to_bf16_pair(slab[at], slab[at + eight_on]);
                else return to_tf32(slab[at]);
            };
#pragma unroll
            for (int k = 0; k < (PRECISION == BF16 ? 8 : SLAB); k += 8) {
                unsigned left[ROWS][4], right[COLUMNS][2];
#pragma unroll
                for (int i = 0; i < ROWS; i++)
#pragma unroll
                    for (int e = 0; e < 4; e++) left[i][e] = operand(a, A::at(row + 16 * i + g + e % 2 * 8, k + t + e / 2 * 4), A::at(0, 8));
#pragma unroll
                for (int j = 0; j < COLUMNS; j++)
#pragma unroll
                    for (int e = 0; e < 2; e++) right[j][e] = operand(b, B::at(column + 8 * j + g, k + t + e * 4), B::at(0, 8));
#pragma unroll
                for (int i = 0; i < ROWS; i++)
#pragma unroll
                    for (int j = 0; j < COLUMNS; j++) {
                        if constexpr (PRECISION == BF16) mma_bf16(sums[i][j], left[i], right[j]);
                        else mma_tf32(sums[i][j], left[i], right[j]);
                    }
            }
        }
    }

    // Stores epilogue(index, sum) at each index of the result.
    template <class Epilogue>
    static __device__ __forceinline__ void run(float* shared, const float* a, const float* b, float* c, Epilogue epilogue) {
        constexpr int ACROSS = (Shape::N + TILE_N - 1) / TILE_N, DOWN = (Shape::M + TILE_M - 1) / TILE_M;
        const int m = blockIdx.x / ACROSS % DOWN * TILE_M, n = blockIdx.x % ACROSS * TILE_N, part = blockIdx.x / (ACROSS * DOWN);
        const int k_first = part * Shape::PART, k_end = min(k_first + Shape::PART, int(Shape::K));
        const int slabs = (k_end - k_first + SLAB - 1) / SLAB;
        const int row = threadIdx.x / 32 / WARPS_N * (16 * ROWS), column = threadIdx.x / 32 % WARPS_N * (8 * COLUMNS);

        float sums[ROWS][COLUMNS][4] = {};
#pragma unroll 1
        for (int next = 0; next < slabs + SLABS - 1; next++) {
            const int ready = next - (SLABS - 1);
            if (ready >= 0) {
                await_copies<SLABS - 2>();
                __syncthreads();  // the ready slab has arrived, and the one before it is done with
            }
            if (next < slabs) {
                float* stage = shared + next % SLABS * STAGE;
                A::template fetch<THREADS>(stage, a, m, Shape::M, k_first + next * SLAB, k_end);
                B::template fetch<THREADS>(stage + A::FLOATS, b, n, Shape::N, k_first + next * SLAB, k_end);
            }
            commit_copies();
            if (ready >= 0) multiply(sums, shared + ready % SLABS * STAGE, shared + ready % SLABS * STAGE + A::FLOATS, row, column);
        }

        // The sums go through shared memory, so that the epilogue's loads and stores coalesce.
        __syncthreads();  // the last slab is done with
        float* own = shared + (row + threadIdx.x % 32 / 4) * RESULT_PITCH + column + threadIdx.x % 4 * 2;
#pragma unroll
        for (int i = 0; i < ROWS; i++)
#pragma unroll
            for (int j = 0; j < COLUMNS; j++)
#pragma unroll
                for (int e = 0; e < 4; e++) own[(16 * i + e / 2 * 8) * RESULT_PITCH + 8 * j + e % 2] = sums[i][j][e];
        __syncthreads();  // the tile is whole
        const auto index = [&](unsigned e) {
            return m + e / TILE_N < Shape::M && n + e % TILE_N < Shape::N ? Shape::C::at(m + e / TILE_N, n + e % TILE_N) : -1;
        };
        each<THREADS, 4>(
            0, TILE_M * TILE_N, [&](unsigned e) { return epilogue(max(index(e), 0), shared[e / TILE_N * RESULT_PITCH + e % TILE_N]); },
            [&](unsigned e, float value) {
                if (index(e) >= 0) c[part * (Shape::M * Shape::N) + index(e)] = value;
            });
    }
};

// One thread for each element, in f32: what a tiling is checked against.
template <class Shape>
struct Plain {
    static constexpr int THREADS = 128, SHARED = 1;

    template <class Epilogue>
    static __device__ __forceinline__ void run(float*, const float* a, const float* b, float* c, Epilogue epilogue) {
        constexpr unsigned ELEMENTS = Shape::M * Shape::N, BLOCKS = (ELEMENTS + THREADS - 1) / THREADS;
        const unsigned part = blockIdx.x / BLOCKS, e = blockIdx.x % BLOCKS * THREADS + threadIdx.x, m = e / Shape::N, n = e % Shape::N;
        if (e >= ELEMENTS || Shape::C::at(m, n) < 0) return;
        float sum = 0.f;
        for (unsigned k = part * Shape::PART; k < (part + 1) * Shape::PART && k < Shape::K; k++) {
            const int left = Shape::A::at(m, k), right = Shape::B::at(n, k);
            if (left >= 0 && right >= 0) sum = fmaf(a[left], b[right], sum);
        }
        c[part * ELEMENTS + Shape::C::at(m, n)] = epilogue(Shape::C::at(m, n), sum);
    }
};

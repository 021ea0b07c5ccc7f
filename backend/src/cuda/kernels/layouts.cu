// Where the elements of a product's matrices lie. Either factor is indexed (outer, k), and gives −1
// for the zeros that surround an image. ALONG_K says which index is contiguous, and RUN how many
// floats along it are always aligned and either all there or all zero.

template <int OUTER, int K, int OUTER_STRIDE, int K_STRIDE>
struct Strided {
    static constexpr bool ALONG_K = K_STRIDE == 1;
    static constexpr int RUN =
        (ALONG_K ? K % 4 == 0 && OUTER_STRIDE % 4 == 0 : OUTER_STRIDE == 1 && OUTER % 4 == 0 && K_STRIDE % 4 == 0) ? 4 : 1;
    static __device__ __forceinline__ int at(unsigned outer, unsigned k) { return outer * OUTER_STRIDE + k * K_STRIDE; }
};

// An N×H×W×C image as a matrix of windows: outer = (sample, y, x) over ROWS×COLUMNS places, and
// k = (dy, dx, channel) over SIZE×SIZE pixels, at row STRIDE·y + STEP·dy + SHIFT and likewise for x.
template <int H, int W, int C, int ROWS, int COLUMNS, int SIZE, int STRIDE, int STEP, int SHIFT>
struct Windows {
    static constexpr bool ALONG_K = true;
    static constexpr int RUN = C % 4 == 0 ? 4 : 1;
    static __device__ __forceinline__ int at(unsigned outer, unsigned k) {
        // Above and to the left of the image these wrap around, and so fail the same test.
        const unsigned y = STRIDE * (outer / COLUMNS % ROWS) + STEP * (k / (SIZE * C)) + SHIFT;
        const unsigned x = STRIDE * (outer % COLUMNS) + STEP * (k / C % SIZE) + SHIFT;
        return y < H && x < W ? int(((outer / (ROWS * COLUMNS) * H + y) * W + x) * C + k % C) : -1;
    }
};

// The 4×4 patches of a convolution's large image.
template <int H, int W, int C>
using Patches = Windows<H, W, C, H / 2, W / 2, 4, 2, 1, -1>;

// The four pixels of a convolution's small image around each corner of a pixel, the last first.
template <int H, int W, int C>
using Corners = Windows<H, W, C, H + 1, W + 1, 2, 1, -1, 0>;

template <class Layout>
struct Transposed {
    static constexpr bool ALONG_K = !Layout::ALONG_K;
    static constexpr int RUN = Layout::RUN;
    static __device__ __forceinline__ int at(unsigned outer, unsigned k) { return Layout::at(k, outer); }
};

// Results are indexed (m, n), and give −1 for what is not stored.

template <int N>
struct RowMajor {
    static __device__ __forceinline__ int at(unsigned m, unsigned n) { return m * N + n; }
};

// An N×H×W×C image from the 2×2 pixels that straddle each of its small image's Corners.
template <int H, int W, int C>
using Quads = Windows<H, W, C, H / 2 + 1, W / 2 + 1, 2, 2, 1, -1>;

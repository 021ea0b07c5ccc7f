// Block r copies row rows[r] of a table, which may be past 4 GiB, to row r of the target.
template <unsigned ROW_BYTES, class Word>
__device__ __forceinline__ void gather_row(const Word* table, const unsigned long long* rows, Word* target) {
    constexpr unsigned long long WORDS = ROW_BYTES / sizeof(Word);
    for (unsigned word = threadIdx.x; word < WORDS; word += blockDim.x)
        target[blockIdx.x * WORDS + word] = table[rows[blockIdx.x] * WORDS + word];
}

struct alignas(16) SixteenBytes {
    unsigned words[4];
};

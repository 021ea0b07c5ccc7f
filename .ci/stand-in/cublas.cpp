// A stand-in for libcublas: the one product that luminal_cuda is led to call, by its definition.
#include <algorithm>

#define API extern "C" int

API cuStreamSynchronize(void* stream);

namespace {

enum { SUCCESS, INVALID_VALUE = 7, EXECUTION_FAILED = 13 };

struct Handle {
    void* stream;
};

}  // namespace

API cublasCreate_v2(Handle** handle) { return *handle = new Handle{}, SUCCESS; }
API cublasDestroy_v2(Handle* handle) { return delete handle, SUCCESS; }
API cublasSetStream_v2(Handle* handle, void* stream) { return handle->stream = stream, SUCCESS; }

// C = α op(A) op(B) + β C, on matrices that are stored by columns.
API cublasSgemm_v2(Handle* handle, int transpose_a, int transpose_b, int m, int n, int k, const float* alpha, const float* a, int lda,
                   const float* b, int ldb, const float* beta, float* c, int ldc) {
    if (std::min({m, n, k}) < 0 || lda < std::max(1, transpose_a ? k : m) || ldb < std::max(1, transpose_b ? n : k) || ldc < std::max(1, m))
        return INVALID_VALUE;
    if (cuStreamSynchronize(handle->stream)) return EXECUTION_FAILED;
    for (long column = 0; column < n; column++)
        for (long row = 0; row < m; row++) {
            float sum = 0, &out = c[column * ldc + row];
            for (long l = 0; l < k; l++) sum += a[transpose_a ? row * lda + l : l * lda + row] * b[transpose_b ? l * ldb + column : column * ldb + l];
            out = *alpha * sum + (*beta == 0 ? 0 : *beta * out);
        }
    return SUCCESS;
}

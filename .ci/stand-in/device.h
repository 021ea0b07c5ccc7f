// CUDA C in plain C++, as far as the kernels use it. It includes no system header, so that a kernel
// compiles quickly. The fragment layouts are those of the PTX ISA, written out index by index.
#pragma once
#include "threads.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("stand_in_shared")))
extern "C" __attribute__((weak, visibility("hidden"))) char __start_stand_in_shared[], __stop_stand_in_shared[];

extern "C" {
float expf(float), expm1f(float), logf(float), log1pf(float), sqrtf(float), fabsf(float), fmaf(float, float, float);
double sqrt(double), log(double), sin(double), cos(double);
}
inline double sinpi(double x) { return sin(3.14159265358979323846 * x); }
inline double cospi(double x) { return cos(3.14159265358979323846 * x); }
template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float exp2(float x) { return __builtin_exp2f(x); }
inline float log2(float x) { return __builtin_log2f(x); }
inline void __syncthreads() { stand_in_sync_block(); }

template <int FLOATS> void copy_async(float* to, const float* from, bool zeros) { stand_in_copy_async(to, from, FLOATS, zeros); }
inline void commit_copies() { stand_in_commit_copies(); }
template <int PENDING> void await_copies() { stand_in_await_copies(PENDING); }

// To nearest, ties away from zero.
inline unsigned to_tf32(float x) { return x != x ? 0x7fffe000u : (__float_as_uint(x) + 0x1000u) & ~0x1fffu; }

// To nearest, ties to even.
inline unsigned to_bf16_pair(float low, float high) {
    const auto narrow = [](float x) { return x != x ? 0x7fffu : (__float_as_uint(x) + 0x7fffu + (__float_as_uint(x) >> 16 & 1)) >> 16; };
    return narrow(high) << 16 | narrow(low);
}

// A register holds PACKED consecutive k. Element (row, k) of A is in lane 4·(row mod 8) + (k / PACKED) mod 4,
// and element (k, column) of B in lane 4·column + (k / PACKED) mod 4.
template <int PACKED> void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    const auto lanes = stand_in_exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
    const auto element = [](unsigned word, int k) { return __uint_as_float(PACKED == 1 ? word & ~0x1fffu : k % 2 ? word & 0xffff0000u : word << 16); };
    const int lane = threadIdx.x % 32;
    for (int i = 0; i < 4; i++) {
        const int row = lane / 4 + i / 2 * 8, column = lane % 4 * 2 + i % 2;
        for (int k = 0; k < 8 * PACKED; k++) {
            const int holder = k / PACKED % 4, half = k / (4 * PACKED);
            c[i] += element(lanes[row % 8 * 4 + holder][row / 8 + 2 * half], k) * element(lanes[column * 4 + holder][4 + half], k);
        }
    }
}
inline void mma_tf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) { mma<1>(c, a, b); }
inline void mma_bf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) { mma<2>(c, a, b); }

template <auto kernel> struct Export;
template <class... Argument, void (*kernel)(Argument...)> struct Export<kernel> {
    template <int... slot> static void spread(void** arguments) { kernel(*(Argument*)arguments[slot]...); }
    static void call(void** arguments) { spread<__integer_pack(int(sizeof...(Argument)))...>(arguments); }
    static constexpr unsigned long bytes[] = {sizeof(Argument)...};
    static constexpr StandInKernel entry{call, sizeof...(Argument), bytes, __start_stand_in_shared, __stop_stand_in_shared};
};
#define STAND_IN_EXPORT(name) \
    extern "C" __attribute__((visibility("default"))) const StandInKernel stand_in_kernel_##name = Export<name>::entry;

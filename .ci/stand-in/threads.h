// What the stand-in driver offers to the kernels that it runs. It is test code, and is never shipped.
#pragma once

struct dim3 {
    unsigned x, y, z;
};

// What a module exports for each kernel, under the name stand_in_kernel_NAME.
struct StandInKernel {
    void (*call)(void** arguments);
    int argument_count;
    const unsigned long* argument_bytes;
    // The module's shared memory, which is filled with NaN before each block.
    char *shared_begin, *shared_end;
};

extern "C" {
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void stand_in_sync_block();
// Gives the warp this lane's words, and returns every lane's, which hold until the next call but one.
const unsigned (*stand_in_exchange(const unsigned (&words)[6]))[6];
// An asynchronous copy spoils its target at once, and lands only when it is waited for.
void stand_in_copy_async(float* to, const float* from, int floats, bool zeros);
void stand_in_commit_copies();
void stand_in_await_copies(int pending);
}

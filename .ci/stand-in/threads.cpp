// Runs a grid on the CPU: one block at a time, and one fiber for each of its threads.
//
// A warp runs as far ahead as the barriers let it before the next one starts, so a missing barrier
// shows. Which way it shows depends on the order, and STAND_IN_REVERSE turns every order around.
#include "threads.h"

#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

dim3 threadIdx, blockIdx, blockDim, gridDim;
bool reversed = getenv("STAND_IN_REVERSE");

namespace {

enum State { RUNNABLE, IN_EXCHANGE, AT_BARRIER, DONE };

struct Copy {
    float* to;
    const float* from;
    int floats;
    int group;
};

struct Fiber {
    jmp_buf place;
    State state;
    unsigned exchanges;
    std::deque<Copy> copies;
    int groups;
};

constexpr unsigned MAX_THREADS = 1024, STACK_BYTES = 256 << 10;
Fiber fibers[MAX_THREADS];
unsigned started, current, mailboxes[2][MAX_THREADS][6];
jmp_buf scheduler;
const StandInKernel* kernel;
void** arguments;
const char* fault;

// `_setjmp` makes no system call, unlike `swapcontext`, which is only used to give a fiber its stack.
void yield(State state) {
    fibers[current].state = state;
    if (!_setjmp(fibers[current].place)) _longjmp(scheduler, 1);
}

void serve() {
    for (;;) {
        yield(DONE);
        kernel->call(arguments);
        if (!fibers[current].copies.empty()) fault = "a thread ended with a copy in flight";
    }
}

void start(unsigned index) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {.ss_sp = malloc(STACK_BYTES), .ss_flags = 0, .ss_size = STACK_BYTES};
    makecontext(&context, serve, 0);
    current = index;
    if (!_setjmp(scheduler)) setcontext(&context);
}

void resume(unsigned index) {
    current = index;
    threadIdx = {index % blockDim.x, index / blockDim.x % blockDim.y, index / blockDim.x / blockDim.y};
    if (!_setjmp(scheduler)) _longjmp(fibers[current].place, 1);
}

unsigned ordered(unsigned index, unsigned count) { return reversed ? count - 1 - index : index; }

unsigned count(unsigned first, unsigned threads, State state) {
    return std::count_if(fibers + first, fibers + first + threads, [&](const Fiber& fiber) { return fiber.state == state; });
}

void run_warp(unsigned first, unsigned lanes) {
    for (unsigned exchanging = lanes; exchanging > 0 && !fault;) {
        for (unsigned lane = 0; lane < lanes; lane++)
            if (fibers[first + ordered(lane, lanes)].state != DONE) resume(first + ordered(lane, lanes));
        exchanging = count(first, lanes, IN_EXCHANGE);
        if (exchanging % 32) fault = "only part of a warp reached a warp-wide instruction";
    }
}

void run_block(unsigned threads) {
    if (kernel->shared_begin) memset(kernel->shared_begin, 0xff, kernel->shared_end - kernel->shared_begin);
    for (unsigned index = 0; index < threads; index++) fibers[index].state = RUNNABLE, fibers[index].exchanges = 0;
    const unsigned warps = (threads + 31) / 32;
    for (unsigned waiting = threads; waiting > 0 && !fault;) {
        for (unsigned warp = 0; warp < warps; warp++) run_warp(32 * ordered(warp, warps), std::min(32u, threads - 32 * ordered(warp, warps)));
        waiting = count(0, threads, AT_BARRIER);
        if (waiting % threads) fault = "only part of a block reached a barrier";
    }
}

}  // namespace

void run_grid(const StandInKernel* entry, dim3 grid, dim3 block, void** values) {
    kernel = entry, arguments = values, gridDim = grid, blockDim = block;
    const unsigned threads = block.x * block.y * block.z, blocks = grid.x * grid.y * grid.z;
    for (; started < threads; started++) start(started);
    for (unsigned index = 0; index < blocks && !fault; index++) {
        const unsigned own = ordered(index, blocks);
        blockIdx = {own % grid.x, own / grid.x % grid.y, own / grid.x / grid.y};
        run_block(threads);
    }
    if (fault) fprintf(stderr, "stand-in driver: %s\n", fault), abort();
}

void stand_in_sync_block() { yield(AT_BARRIER); }

const unsigned (*stand_in_exchange(const unsigned (&words)[6]))[6] {
    const auto mailbox = mailboxes[fibers[current].exchanges++ % 2];
    memcpy(mailbox[current], words, sizeof words);
    yield(IN_EXCHANGE);
    return mailbox + current / 32 * 32;
}

void stand_in_copy_async(float* to, const float* from, int floats, bool zeros) {
    if ((uintptr_t(to) | uintptr_t(from)) % (4 * floats)) fault = "an asynchronous copy is misaligned";
    if ((char*)to < kernel->shared_begin || (char*)(to + floats) > kernel->shared_end) {
        fault = "an asynchronous copy lands outside shared memory";
        return;
    }
    memset(to, 0xff, 4 * floats);
    fibers[current].copies.push_back({to, zeros ? nullptr : from, floats, fibers[current].groups});
}

void stand_in_commit_copies() { fibers[current].groups++; }

void stand_in_await_copies(int pending) {
    auto& copies = fibers[current].copies;
    for (; !copies.empty() && copies.front().group < fibers[current].groups - pending; copies.pop_front()) {
        const Copy& copy = copies.front();
        copy.from ? memcpy(copy.to, copy.from, 4 * copy.floats) : memset(copy.to, 0, 4 * copy.floats);
    }
}

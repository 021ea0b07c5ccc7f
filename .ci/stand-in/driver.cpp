// A stand-in for libcuda, for tests on machines with no GPU. A module is a shared object from the
// stand-in NVRTC.
//
// It is as unforgiving as the documentation allows. Queued work runs only when it is waited for, a
// graph's nodes run in any order that their dependencies permit, new memory holds NaN and ends at a
// guard page, and a call needs a current context.
//
// STAND_IN_INIT_ERROR, STAND_IN_DRIVER, STAND_IN_CAPABILITY and STAND_IN_MEMORY_MIB describe the
// machine. With STAND_IN_COUNTS it prints at exit what it was asked to do.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "threads.h"

extern bool reversed;
void run_grid(const StandInKernel* kernel, dim3 grid, dim3 block, void** arguments);

namespace {

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500 };
using Work = std::function<void()>;
using Stream = std::vector<Work>;

struct Node {
    Work work;
    std::vector<size_t> after;
};
using Graph = std::vector<Node>;

struct KernelNodeParameters {
    const StandInKernel* kernel;
    dim3 grid, block;
    unsigned shared_bytes;
    void **arguments, **extra;
};

long setting(const char* name, long usual) { return getenv(name) ? atol(getenv(name)) : usual; }

const size_t PAGE = getpagesize(), CAPACITY = size_t(setting("STAND_IN_MEMORY_MIB", 4096)) << 20;
std::mutex mutex;
thread_local void* current_context;
std::map<char*, size_t> allocations, pinned;
std::vector<Stream*> streams;
Stream null_stream;
size_t used;

struct Counts {
    long graphs, kernels, uploaded, downloads;
    ~Counts() {
        if (getenv("STAND_IN_COUNTS")) fprintf(stderr, "stand-in: graphs=%ld kernels=%ld uploaded=%ld downloads=%ld\n", graphs, kernels, uploaded, downloads);
    }
} counts;

Stream& queue(Stream* stream) { return stream ? *stream : null_stream; }

void drain(Stream& stream) {
    for (auto& work : stream) work();
    stream.clear();
}

bool within(const std::map<char*, size_t>& blocks, const char* start, size_t bytes) {
    auto block = blocks.upper_bound(const_cast<char*>(start));
    return block != blocks.begin() && (--block, start + bytes <= block->first + block->second);
}

// The bytes that an allocation spans up to its guard page. Its start stays aligned for 16-byte loads.
size_t span(size_t bytes) { return (bytes + 15) / 16 * 16; }
size_t pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

// A launch with its arguments copied, or nothing if it is past the documented limits.
Work prepare(const KernelNodeParameters& launch) {
    const auto [kernel, grid, block, shared_bytes, arguments, extra] = launch;
    std::vector<std::vector<char>> values;
    size_t bytes = 0;
    for (int slot = 0; slot < kernel->argument_count; bytes += kernel->argument_bytes[slot++])
        values.emplace_back((char*)arguments[slot], (char*)arguments[slot] + kernel->argument_bytes[slot]);
    const size_t threads = size_t(block.x) * block.y * block.z;
    const bool fits = threads >= 1 && threads <= 1024 && grid.x >= 1 && grid.x < 1u << 31 && grid.y - 1 < 65535 && grid.z - 1 < 65535;
    if (!fits || bytes > 4096 || shared_bytes || extra || kernel->shared_end - kernel->shared_begin > 48 << 10) return {};
    return [launch, values]() mutable {
        std::vector<void*> pointers;
        for (auto& value : values) pointers.push_back(value.data());
        run_grid(launch.kernel, launch.grid, launch.block, pointers.data());
    };
}

// In reverse, each node runs as early as it can and the last that is ready goes first.
void run_graph(const Graph& graph) {
    std::vector<bool> done(graph.size());
    for (size_t left = graph.size(); left > 0; left--)
        for (size_t k = 0; k < graph.size(); k++) {
            const size_t node = reversed ? graph.size() - 1 - k : k;
            if (done[node] || !std::all_of(graph[node].after.begin(), graph[node].after.end(), [&](size_t other) { return done[other]; })) continue;
            graph[node].work();
            done[node] = true;
            break;
        }
}

}  // namespace

#define API extern "C" int
#define IN_CONTEXT                                \
    if (!current_context) return INVALID_CONTEXT; \
    std::lock_guard guard(mutex)

API cuInit(unsigned flags) { return setting("STAND_IN_INIT_ERROR", flags ? INVALID_VALUE : SUCCESS); }
API cuDriverGetVersion(int* version) { return *version = setting("STAND_IN_DRIVER", 13000), SUCCESS; }
API cuGetErrorString(int, const char** text) { return *text = "an error of the stand-in driver", SUCCESS; }
API cuDeviceGet(int* device, int ordinal) { return *device = 0, ordinal ? INVALID_VALUE : SUCCESS; }
API cuDeviceGetName(char* name, int size, int) { return snprintf(name, size, "stand-in, not a GPU"), SUCCESS; }
API cuDevicePrimaryCtxRetain(void** context, int) { return *context = &mutex, SUCCESS; }
API cuCtxSetCurrent(void* context) { return current_context = context, SUCCESS; }

API cuDeviceGetAttribute(int* value, int attribute, int) {
    enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR, MEMORY_POOLS = 115 };
    const int capability = setting("STAND_IN_CAPABILITY", 90);
    *value = attribute == CAPABILITY_MAJOR ? capability / 10 : attribute == CAPABILITY_MINOR ? capability % 10 : attribute == MEMORY_POOLS;
    return SUCCESS;
}

API cuCtxSynchronize() {
    IN_CONTEXT;
    for (Stream* stream : streams) drain(*stream);
    return drain(null_stream), SUCCESS;
}

API cuStreamCreate(Stream** stream, unsigned) {
    IN_CONTEXT;
    return streams.push_back(*stream = new Stream), SUCCESS;
}

API cuStreamSynchronize(Stream* stream) {
    IN_CONTEXT;
    return drain(queue(stream)), SUCCESS;
}

API cuStreamDestroy_v2(Stream* stream) {
    IN_CONTEXT;
    drain(*stream);
    std::erase(streams, stream);
    return delete stream, SUCCESS;
}

API cuMemGetInfo_v2(size_t* free, size_t* total) {
    IN_CONTEXT;
    return *free = CAPACITY - used, *total = CAPACITY, SUCCESS;
}

API cuMemAlloc_v2(char** address, size_t bytes) {
    IN_CONTEXT;
    if (bytes == 0) return INVALID_VALUE;
    if (bytes > CAPACITY - used) return OUT_OF_MEMORY;
    char* map = (char*)mmap(nullptr, pages(bytes) + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (map == MAP_FAILED) return OUT_OF_MEMORY;
    memset(map, 0xff, pages(bytes));
    mprotect(map + pages(bytes), PAGE, PROT_NONE);
    allocations[*address = map + pages(bytes) - span(bytes)] = bytes;
    return used += bytes, SUCCESS;
}

API cuMemFree_v2(char* address) {
    IN_CONTEXT;
    const auto block = allocations.extract(address);
    if (!block) return INVALID_VALUE;
    munmap(address + span(block.mapped()) - pages(block.mapped()), pages(block.mapped()) + PAGE);
    return used -= block.mapped(), SUCCESS;
}

API cuMemHostAlloc(char** address, size_t bytes, unsigned) {
    IN_CONTEXT;
    return pinned[*address = (char*)malloc(bytes)] = bytes, SUCCESS;
}

API cuMemFreeHost(char* address) {
    IN_CONTEXT;
    return pinned.erase(address) ? (free(address), SUCCESS) : INVALID_VALUE;
}

// Pinned memory is read when the copy runs, and other memory before the call returns.
API cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
    IN_CONTEXT;
    if (!within(allocations, to, bytes)) return INVALID_VALUE;
    counts.uploaded += bytes;
    if (within(pinned, from, bytes)) queue(stream).push_back([=] { memcpy(to, from, bytes); });
    else queue(stream).push_back([to, copy = std::string(from, bytes)] { memcpy(to, copy.data(), copy.size()); });
    return SUCCESS;
}

API cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, Stream* stream) {
    IN_CONTEXT;
    if (!within(allocations, from, bytes)) return INVALID_VALUE;
    counts.downloads++;
    return queue(stream).push_back([=] { memcpy(to, from, bytes); }), SUCCESS;
}

// An image is the path of a shared object.
API cuModuleLoadData(void** module, const char* image) {
    IN_CONTEXT;
    if (!(*module = dlopen(image, RTLD_NOW))) fprintf(stderr, "stand-in driver: %s\n", dlerror());
    return *module ? SUCCESS : INVALID_IMAGE;
}

API cuModuleGetFunction(void** function, void* module, const char* name) {
    IN_CONTEXT;
    return (*function = dlsym(module, (std::string("stand_in_kernel_") + name).c_str())) ? SUCCESS : NOT_FOUND;
}

API cuLaunchKernel(const StandInKernel* kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared_bytes, Stream* stream, void** arguments, void** extra) {
    IN_CONTEXT;
    const Work work = prepare({kernel, {gx, gy, gz}, {bx, by, bz}, shared_bytes, arguments, extra});
    counts.kernels++;
    return work ? (queue(stream).push_back(work), SUCCESS) : INVALID_VALUE;
}

API cuGraphCreate(Graph** graph, unsigned flags) { return *graph = new Graph, flags ? INVALID_VALUE : SUCCESS; }
API cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
API cuGraphExecDestroy(Graph* graph) { return delete graph, SUCCESS; }

// A node's handle is its number, from 1.
API cuGraphAddKernelNode_v2(size_t* node, Graph* graph, const size_t* dependencies, size_t count, const KernelNodeParameters* launch) {
    IN_CONTEXT;
    Node added{prepare(*launch), {}};
    for (size_t k = 0; k < count; k++) {
        if (dependencies[k] - 1 >= graph->size() || std::count(dependencies, dependencies + k, dependencies[k])) return INVALID_VALUE;
        added.after.push_back(dependencies[k] - 1);
    }
    if (!added.work) return INVALID_VALUE;
    graph->push_back(added);
    return *node = graph->size(), SUCCESS;
}

API cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, unsigned long long) {
    IN_CONTEXT;
    return *executable = new Graph(*graph), SUCCESS;
}

API cuGraphLaunch(Graph* graph, Stream* stream) {
    IN_CONTEXT;
    counts.graphs++;
    return queue(stream).push_back([copy = *graph] { run_graph(copy); }), SUCCESS;
}

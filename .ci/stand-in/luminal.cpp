// The part of the stand-in driver that only luminal_cuda calls: memory in stream order, and handles
// that it makes and never uses.
#include <cstddef>
#include <string>

#define API extern "C" int

API cuMemAlloc_v2(char** address, size_t bytes);
API cuMemFree_v2(char* address);
API cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream);
API cuStreamSynchronize(void* stream);

API cuMemAllocAsync(char** address, size_t bytes, void*) { return cuMemAlloc_v2(address, bytes); }

API cuMemFreeAsync(char* address, void* stream) {
    const int status = cuStreamSynchronize(stream);
    return status ? status : cuMemFree_v2(address);
}

API cuMemsetD8Async(char* to, unsigned char byte, size_t bytes, void* stream) {
    return cuMemcpyHtoDAsync_v2(to, std::string(bytes, byte).data(), bytes, stream);
}

API cuEventCreate(void** event, unsigned) { return *event = new char, 0; }
API cuEventDestroy_v2(char* event) { return delete event, 0; }

// The context and the modules last as long as the process, since the other executor may share them.
API cuDevicePrimaryCtxRelease_v2(int) { return 0; }
API cuModuleUnload(void*) { return 0; }

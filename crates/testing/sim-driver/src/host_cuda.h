// Enough of CUDA C++ to run the project's kernels on the host. One launch runs on one host thread,
// so only atomicAdd, which several launches may share, is really atomic. The threads of a block take
// turns, and change over only at a barrier.
#include <stddef.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KERNEL static void
#define __device__
#define __constant__
#define __shared__ thread_local
#define DYNAMIC_SHARED thread_local unsigned dynamic_shared[16384];

#define EXPORT_KERNEL(symbol, kernel, has_barriers)                           \
    extern "C" void symbol(const unsigned *shape, void *const *parameters) { \
        launch(shape, has_barriers, [=] { call(kernel, parameters); });       \
    }
#define EXPORT_GLOBAL(symbol, variable) \
    extern "C" void *symbol(size_t *bytes) { return *bytes = sizeof variable, variable; }

namespace {

struct uint3 { unsigned x, y, z; };
struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
thread_local uint3 gridDim, blockDim, blockIdx, threadIdx;

struct Fiber { ucontext_t context; bool done; unsigned offered; char stack[32768]; };
thread_local Fiber *fibers, *fiber;
thread_local ucontext_t scheduler;

inline void __syncthreads() { swapcontext(&fiber->context, &scheduler); }

inline unsigned __shfl_sync(unsigned, unsigned value, unsigned lane) {
    fiber->offered = value;
    __syncthreads();
    unsigned taken = fibers[((fiber - fibers) & ~31) | (lane & 31)].offered;
    __syncthreads();
    return taken;
}
inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned flip) {
    return __shfl_sync(mask, value, (fiber - fibers) ^ flip);
}

inline unsigned exchange(unsigned *at, unsigned value) { unsigned old = *at; *at = value; return old; }
inline unsigned atomicAdd(unsigned *at, unsigned value) { return __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }
inline unsigned atomicMax(unsigned *at, unsigned value) { return exchange(at, *at > value ? *at : value); }
inline unsigned atomicCAS(unsigned *at, unsigned from, unsigned to) { return exchange(at, *at == from ? to : *at); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }

// Only spinning kernels ask the time, so this is where they give way.
inline unsigned long long nanoseconds() {
    timespec now;
    usleep(200);
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

// Calls a kernel with the values that `parameters` points to.
template <size_t... Index, class... Types> void call(void (*kernel)(Types...), void *const *parameters) {
    if constexpr (sizeof...(Index) < sizeof...(Types)) call<Index..., sizeof...(Index)>(kernel, parameters);
    else kernel(*static_cast<const Types *>(parameters[Index])...);
}

template <class Body> void for_each(uint3 &index, const uint3 size, Body body) {
    uint3 at;
    for (at.z = 0; at.z < size.z; at.z++)
        for (at.y = 0; at.y < size.y; at.y++)
            for (at.x = 0; at.x < size.x; at.x++) index = at, body();
}

template <class Thread> void run_block_in_turns(Thread &thread) {
    static thread_local Thread *body;
    body = &thread;
    const unsigned count = blockDim.x * blockDim.y * blockDim.z;
    for (fiber = fibers; fiber < fibers + count; fiber++) {
        getcontext(&fiber->context);
        fiber->context.uc_stack = {fiber->stack, 0, sizeof fiber->stack};
        fiber->context.uc_link = &scheduler;
        fiber->done = false;
        makecontext(&fiber->context, +[] { (*body)(), fiber->done = true; }, 0);
    }
    for (bool running = true; running;) {
        running = false, fiber = fibers;
        for_each(threadIdx, blockDim, [&] {
            if (!fiber->done) running = true, swapcontext(&scheduler, &fiber->context);
            fiber++;
        });
    }
}

template <class Thread> void launch(const unsigned *shape, bool has_barriers, Thread thread) {
    gridDim = {shape[0], shape[1], shape[2]};
    blockDim = {shape[3], shape[4], shape[5]};
    if (!has_barriers) return for_each(blockIdx, gridDim, [&] { for_each(threadIdx, blockDim, thread); });
    fibers = static_cast<Fiber *>(malloc(sizeof(Fiber) * shape[3] * shape[4] * shape[5]));
    for_each(blockIdx, gridDim, [&] { run_block_in_turns(thread); });
    free(fibers);
}

} // namespace

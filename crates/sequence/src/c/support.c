#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// ---- The library ----

typedef unsigned long long CUdeviceptr;
typedef void *Handle;
#define CU_STREAM_PER_THREAD ((Handle)2)
enum { CU_STREAM_DEFAULT, CU_STREAM_NON_BLOCKING, DEVICEMAP = 2, NOT_READY = 600 };

#define DRIVER(name, ...) typedef int (*name##_type)(__VA_ARGS__)
#ifdef LIBCUDART
enum { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault };
typedef struct { unsigned x, y, z; } Dim3;
DRIVER(cudaRuntimeGetVersion, int *);
DRIVER(cudaSetDevice, int);
DRIVER(cudaFuncGetAttributes, void *, Handle);
DRIVER(cudaMemcpy, CUdeviceptr, CUdeviceptr, size_t, int);
DRIVER(cudaMemcpyAsync, CUdeviceptr, CUdeviceptr, size_t, int, Handle);
DRIVER(cudaMemset, CUdeviceptr, int, size_t);
DRIVER(cudaMemsetAsync, CUdeviceptr, int, size_t, Handle);
DRIVER(cudaMemset2D, CUdeviceptr, size_t, int, size_t, size_t);
DRIVER(cudaMemset2DAsync, CUdeviceptr, size_t, int, size_t, size_t, Handle);
DRIVER(cudaLaunchKernel, Handle, Dim3, Dim3, void **, size_t, Handle);
DRIVER(__cudaLaunchKernel, Handle, Dim3, Dim3, void **, size_t, Handle);
DRIVER(__cudaGetKernel, Handle *, Handle);
DRIVER(__cudaPushCallConfiguration, Dim3, Dim3, size_t, Handle);
DRIVER(__cudaPopCallConfiguration, Dim3 *, Dim3 *, size_t *, Handle *);
typedef Handle (*__cudaRegisterFatBinary_type)(void *);
typedef void (*__cudaRegisterFunction_type)(Handle, Handle, const char *, const char *, int, void *, void *, void *, void *, void *);
typedef void (*__cudaRegisterFatBinaryEnd_type)(Handle);
typedef void (*__cudaUnregisterFatBinary_type)(Handle);
#endif // LIBCUDART
DRIVER(cuInit, unsigned);
DRIVER(cuDeviceGet, int *, int);
DRIVER(cuDevicePrimaryCtxRetain, Handle *, int);
DRIVER(cuDevicePrimaryCtxRelease_v2, int);
DRIVER(cuCtxCreate_v2, Handle *, unsigned, int);
DRIVER(cuCtxDestroy_v2, Handle);
DRIVER(cuCtxSetCurrent, Handle);
DRIVER(cuCtxSynchronize, void);
DRIVER(cuModuleLoadData, Handle *, const void *);
DRIVER(cuModuleUnload, Handle);
DRIVER(cuModuleGetFunction, Handle *, Handle, const char *);
DRIVER(cuLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void **, void **);
DRIVER(cuLaunchHostFunc, Handle, void (*)(void *), void *);
DRIVER(cuMemAlloc_v2, CUdeviceptr *, size_t);
DRIVER(cuMemAllocManaged, CUdeviceptr *, size_t, unsigned);
DRIVER(cuMemFree_v2, CUdeviceptr);
DRIVER(cuMemHostAlloc, void **, size_t, unsigned);
DRIVER(cuMemFreeHost, void *);
DRIVER(cuMemHostRegister_v2, void *, size_t, unsigned);
DRIVER(cuMemHostUnregister, void *);
DRIVER(cuMemHostGetDevicePointer_v2, CUdeviceptr *, void *, unsigned);
DRIVER(cuMemcpy, CUdeviceptr, CUdeviceptr, size_t);
DRIVER(cuMemcpyAsync, CUdeviceptr, CUdeviceptr, size_t, Handle);
DRIVER(cuMemcpyHtoD_v2, CUdeviceptr, const void *, size_t);
DRIVER(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, Handle);
DRIVER(cuMemcpyDtoH_v2, void *, CUdeviceptr, size_t);
DRIVER(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, Handle);
DRIVER(cuMemcpyDtoD_v2, CUdeviceptr, CUdeviceptr, size_t);
DRIVER(cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr, size_t, Handle);
DRIVER(cuMemsetD8_v2, CUdeviceptr, unsigned char, size_t);
DRIVER(cuMemsetD16_v2, CUdeviceptr, unsigned short, size_t);
DRIVER(cuMemsetD32_v2, CUdeviceptr, unsigned, size_t);
DRIVER(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, Handle);
DRIVER(cuMemsetD16Async, CUdeviceptr, unsigned short, size_t, Handle);
DRIVER(cuMemsetD32Async, CUdeviceptr, unsigned, size_t, Handle);
DRIVER(cuStreamCreate, Handle *, unsigned);
DRIVER(cuStreamDestroy_v2, Handle);
DRIVER(cuStreamSynchronize, Handle);
DRIVER(cuStreamQuery, Handle);
DRIVER(cuStreamWaitEvent, Handle, Handle, unsigned);
DRIVER(cuEventCreate, Handle *, unsigned);
DRIVER(cuEventDestroy_v2, Handle);
DRIVER(cuEventRecord, Handle, Handle);
DRIVER(cuEventSynchronize, Handle);
DRIVER(cuEventQuery, Handle);
DRIVER(cuStreamBeginCapture_v2, Handle, int);
DRIVER(cuStreamEndCapture, Handle, Handle *);
DRIVER(cuGraphInstantiate_v2, Handle *, Handle, void *, char *, size_t);
DRIVER(cuGraphInstantiateWithFlags, Handle *, Handle, unsigned long long);
DRIVER(cuGraphLaunch, Handle, Handle);
DRIVER(cuGraphDestroy, Handle);
DRIVER(cuGraphExecDestroy, Handle);

static void *libcuda;
static void *linked; // Where exported calls are found. Unless a library is named, a preloaded one comes first
static const char *latest_call = "dlopen";
static int exit_code = 125, is_finished;

#define FAIL(...) (printf(__VA_ARGS__), puts("\nSTATUS FAIL"), fflush(stdout), _exit(exit_code))

static void on_signal(int number) {
    FAIL("%s in or after %s", number == SIGALRM ? "HANG" : "CRASH", latest_call);
}

static void at_the_end(void) {
    if (!is_finished) FAIL("CRASH the driver called exit in or after %s", latest_call);
    puts("STATUS OK");
    fflush(stdout);
}

#include "runtime_route.c"
static void *entry_point(const char *name) {
    latest_call = name;
    alarm(HANG_SECONDS);
    void *entry;
#if RUNTIME_ROUTE
    entry = looked_up(name);
    if (!entry) FAIL("CUDA_ERROR the library does not give %s", name);
#else
    entry = dlsym(linked, name);
    if (!entry) FAIL("CUDA_ERROR the library has no symbol %s", name);
#endif
    return entry;
}

static void require_success(int code, int line) {
    if (code != 0) FAIL("CUDA_ERROR %s gave %d at line %d", latest_call, code, line);
}

#define CALL(name, ...) require_success(((name##_type)entry_point(#name))(__VA_ARGS__), __LINE__)
#ifdef LIBCUDART
#define CALL_UNCHECKED(name, ...) ((name##_type)entry_point(#name))(__VA_ARGS__)
#endif // LIBCUDART

//? POLL(
#define POLL(name, handle) poll_until_done((name##_type)entry_point(#name), handle, __LINE__)
static void poll_until_done(int (*query)(Handle), Handle handle, int line) {
    int code;
    while ((code = query(handle)) == NOT_READY) {}
    require_success(code, line);
}

//? sleep_for(
static void sleep_for(unsigned long long microseconds) {
    alarm(HANG_SECONDS + microseconds / 1000000);
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

// ---- What every byte should hold ----

// A buffer, a stream, an event or a graph.
typedef struct Object {
    const char *name;
    size_t size;         // With the guard zone, which no step may change
    unsigned char *host; // For device memory, the pageable memory through which it is filled and checked
    CUdeviceptr device;
    unsigned char *want;
    Handle handle;
    struct Effect *effects; // Of a graph
    size_t effect_count;
    void (*check)(struct Object *), (*release)(struct Object *);
    struct Object *next;
} Object;

typedef struct { Object *buffer; size_t offset; } Spot;

static Spot at(Object *buffer, size_t offset) { return (Spot){buffer, offset}; }

// Effects are only noted at first, and worked out later, since a busy host would hide a race.
typedef struct Effect {
    enum { NOISE, COPY, MIX, MEMSET, ADD } kind;
    Spot to, from;
    size_t bytes;
    unsigned key, width;
    unsigned char *seen; // If set, nothing changes: this is what the host saw at `to`
} Effect;

static Effect *effects;
static size_t effect_count;
static unsigned latest_key;

// No byte of a key is zero.
static unsigned fresh_key(void) { return latest_key = (unsigned)random() << 8 | ((latest_key + 2) & 255) | 0x01010101; }

static void expect(Effect effect) {
    if (effect_count % 256 == 0) effects = realloc(effects, (effect_count + 256) * sizeof effect);
    effects[effect_count++] = effect;
}

static void apply(Effect effect, unsigned char *to, const unsigned char *from) {
    unsigned long long noise = effect.key;
    unsigned long long sum = effect.key;
    for (size_t i = 0; i < effect.bytes; i++) {
        switch (effect.kind) {
        case NOISE: to[i] = (noise = noise * 6364136223846793005 + 1) >> 56; break;
        case COPY: to[i] = from[i]; break;
        case MIX: to[i] = 5 * from[i] + (effect.key >> i % 4 * 8); break;
        case MEMSET: to[i] = effect.key >> i % effect.width * 8; break;
        case ADD: sum += to[i], to[i] = sum, sum >>= 8; break;
        }
    }
}

static void compare(Spot spot, unsigned char *got, size_t bytes) {
    const unsigned char *want = spot.buffer->want + spot.offset;
    for (size_t i = 0; i < bytes; i++) {
        if (got[i] != want[i])
            FAIL("WRONG_DATA byte %zu of %s is 0x%02x, not 0x%02x", spot.offset + i, spot.buffer->name, got[i], want[i]);
    }
    free(got);
}

static void apply_and_compare(void) {
    for (Effect *effect = effects; effect < effects + effect_count; effect++) {
        Spot to = effect->to, from = effect->from.buffer ? effect->from : to;
        alarm(HANG_SECONDS);
        if (effect->seen) compare(to, effect->seen, effect->bytes);
        else apply(*effect, to.buffer->want + to.offset, from.buffer->want + from.offset);
    }
    effect_count = 0;
}

//? expect_copy(
static void expect_copy(Spot to, Spot from, size_t bytes) {
    expect((Effect){.kind = COPY, .to = to, .from = from, .bytes = bytes});
}

//? expect_memset(
static void expect_memset(Spot to, unsigned width, size_t bytes) {
    expect((Effect){.kind = MEMSET, .to = to, .bytes = bytes, .key = latest_key, .width = width});
}

static void host_write(Spot to, size_t bytes) {
    Effect effect = {.kind = NOISE, .to = to, .bytes = bytes, .key = fresh_key()};
    apply(effect, to.buffer->host + to.offset, NULL);
    expect(effect);
}

static void look_at(Spot spot, size_t bytes) {
    unsigned char *seen = memcpy(malloc(bytes), spot.buffer->host + spot.offset, bytes);
    expect((Effect){.to = spot, .bytes = bytes, .seen = seen});
}

//? host_read(
static void host_read(Spot from, size_t bytes) {
    look_at(from, bytes);
    apply_and_compare();
}

// ---- Making and releasing things ----

// Every object is on this list, in the order in which it was made.
static Object first_object, *last_object = &first_object;
static Object *scopes[16]; // For each, the last object before it
static int scope_depth;
static int gpu;
static struct Context { Handle context, module, mix, bump, delay; Object *sum_of_delays; } current;

static Object *new_object(void (*release)(Object *)) {
    last_object = last_object->next = calloc(1, sizeof(Object));
    last_object->release = release;
    return last_object;
}

static void check_for_the_last_time(Object *object) {
    if (object->check) object->check(object);
    object->check = NULL;
}

static void release(Object *object) {
    check_for_the_last_time(object);
    if (object->want) apply_and_compare();
    if (object->release) object->release(object);
    object->release = NULL;
    free(object->want), object->want = NULL;
}

static void begin_scope(void) { scopes[scope_depth++] = last_object; }

static void end_scope(void) {
#if RUNTIME_ROUTE
    looked_up("cuCtxSynchronize_v2") ? CALL(cuCtxSynchronize_v2, NULL) : CALL(cuCtxSynchronize, );
#else
    CALL(cuCtxSynchronize, );
#endif
    last_object = scopes[--scope_depth];
    for (Object *object = last_object->next; object; object = object->next) check_for_the_last_time(object);
    apply_and_compare();
    for (Object *object = last_object->next; object; object = object->next) release(object);
    last_object->next = NULL;
}

static void look_at_all(Object *buffer) { look_at(at(buffer, 0), buffer->size); }

static Object *new_buffer(const char *name, size_t bytes, void (*release)(Object *)) {
    Object *buffer = new_object(release);
    buffer->name = name;
    buffer->check = look_at_all;
    buffer->size = (bytes + 256 + 3) / 4 * 4;
    buffer->want = malloc(buffer->size);
    return buffer;
}

static Object *filled(Object *buffer) {
    if (!buffer->host) FAIL("CUDA_ERROR %s returned success but no memory", latest_call);
    host_write(at(buffer, 0), buffer->size);
    return buffer;
}

//? pages_for(
static unsigned char *pages_for(Object *buffer) {
    return mmap(NULL, buffer->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

//? free_pageable
// The addresses are never used again, so a driver that writes late harms nothing.
static void free_pageable(Object *buffer) {
    madvise(buffer->host, buffer->size, MADV_DONTNEED);
}

//? new_pageable_buffer(
static Object *new_pageable_buffer(const char *name, size_t bytes) {
    Object *buffer = new_buffer(name, bytes, free_pageable);
    buffer->host = pages_for(buffer);
    return filled(buffer);
}

//? download_all(
static void download_all(Object *buffer) {
    memset(buffer->host, 0xee, buffer->size);
#ifdef LIBCUDART
    CALL(cudaMemcpy, (CUdeviceptr)buffer->host, buffer->device, buffer->size, cudaMemcpyDeviceToHost);
#else // LIBCUDART
    CALL(cuMemcpyDtoH_v2, buffer->host, buffer->device, buffer->size);
#endif // LIBCUDART
    look_at_all(buffer);
}

//? free_device
static void free_device(Object *buffer) {
    free_pageable(buffer);
    CALL(cuMemFree_v2, buffer->device);
}

//? new_device_buffer(
static Object *new_device_buffer(const char *name, size_t bytes) {
    Object *buffer = new_buffer(name, bytes, free_device);
    buffer->host = pages_for(buffer);
    CALL(cuMemAlloc_v2, &buffer->device, buffer->size);
#ifdef LIBCUDART
    CALL(cudaMemcpy, buffer->device, (CUdeviceptr)filled(buffer)->host, buffer->size, cudaMemcpyHostToDevice);
#else // LIBCUDART
    CALL(cuMemcpyHtoD_v2, buffer->device, filled(buffer)->host, buffer->size);
#endif // LIBCUDART
    download_all(buffer);
    apply_and_compare();
    buffer->check = download_all;
    return buffer;
}

//? free_pinned
static void free_pinned(Object *buffer) {
    CALL(cuMemFreeHost, buffer->host);
}

//? new_pinned_buffer(
static Object *new_pinned_buffer(const char *name, size_t bytes) {
    Object *buffer = new_buffer(name, bytes, free_pinned);
    CALL(cuMemHostAlloc, (void **)&buffer->host, buffer->size, 0);
    buffer->device = (size_t)buffer->host;
    return filled(buffer);
}

//? new_mapped_buffer(
static Object *new_mapped_buffer(const char *name, size_t bytes) {
    Object *buffer = new_buffer(name, bytes, free_pinned);
    CALL(cuMemHostAlloc, (void **)&buffer->host, buffer->size, DEVICEMAP);
    CALL(cuMemHostGetDevicePointer_v2, &buffer->device, buffer->host, 0);
    return filled(buffer);
}

//? free_registered
static void free_registered(Object *buffer) {
    CALL(cuMemHostUnregister, buffer->host);
    madvise(buffer->host, buffer->size, MADV_DONTNEED);
}

//? new_registered_buffer(
static Object *new_registered_buffer(const char *name, size_t bytes) {
    Object *buffer = new_buffer(name, bytes, free_registered);
    buffer->host = pages_for(buffer);
    CALL(cuMemHostRegister_v2, buffer->host, bytes, 0);
    return filled(buffer);
}

//? new_registered_mapped_buffer(
static Object *new_registered_mapped_buffer(const char *name, size_t bytes) {
    Object *buffer = new_buffer(name, bytes, free_registered);
    buffer->host = pages_for(buffer);
    CALL(cuMemHostRegister_v2, buffer->host, bytes, DEVICEMAP);
    CALL(cuMemHostGetDevicePointer_v2, &buffer->device, buffer->host, 0);
    return filled(buffer);
}

//? free_managed
static void free_managed(Object *buffer) {
    CALL(cuMemFree_v2, buffer->device);
}

//? new_managed_buffer(
static Object *new_managed_buffer(const char *name, size_t bytes) {
    enum { CU_MEM_ATTACH_GLOBAL = 1 };
    Object *buffer = new_buffer(name, bytes, free_managed);
    CALL(cuMemAllocManaged, &buffer->device, buffer->size, CU_MEM_ATTACH_GLOBAL);
    buffer->host = (unsigned char *)buffer->device;
    return filled(buffer);
}

//? new_stream(
static void destroy_stream(Object *stream) { CALL(cuStreamDestroy_v2, stream->handle); }
static Object *new_stream(unsigned flags) {
    Object *stream = new_object(destroy_stream);
    CALL(cuStreamCreate, &stream->handle, flags);
    return stream;
}

//? new_event(
static void destroy_event(Object *event) { CALL(cuEventDestroy_v2, event->handle); }
static Object *new_event(void) {
    Object *event = new_object(destroy_event);
    CALL(cuEventCreate, &event->handle, 0);
    return event;
}

static const char *kernels_as_ptx(void);

#ifdef LIBCUDART
static int runtime_version;
// What nvcc puts before main. A kernel is known by an address on the host, which is never called.
static void register_kernels(void) {
    size_t bytes = (strlen(kernels_as_ptx()) + 8) / 8 * 8;
    // The head of a fatbin, then that of its one entry: PTX 6.0 for sm_35, not compressed.
    const unsigned head[24] = {0xba55ed50, 0x100001, 80 + bytes, 0, 0x1010001, 80, bytes, 0, 0, 64, 0x60000, 35, 0, 0, 0x11, 0, 0, 0, 0, 0, 72};
    char *fatbin = memcpy(calloc(1, sizeof head + bytes), head, sizeof head);
    strcpy(fatbin + sizeof head, kernels_as_ptx());
    struct Wrapper { unsigned magic, version; void *fatbin, *unused; } *wrapper = malloc(sizeof *wrapper);
    *wrapper = (struct Wrapper){0x466243b1, 1, fatbin, NULL};
    current.module = CALL_UNCHECKED(__cudaRegisterFatBinary, wrapper);
    Handle *kernels[] = {&current.mix, &current.bump, &current.delay};
    const char *names[] = {"mix", "bump", "delay"};
    for (int i = 0; i < 3; i++) {
        *kernels[i] = calloc(1, sizeof(Handle));
        CALL_UNCHECKED(__cudaRegisterFunction, current.module, *kernels[i], names[i], names[i], -1, 0, 0, 0, 0, 0);
    }
    CALL_UNCHECKED(__cudaRegisterFatBinaryEnd, current.module);
}
// Asking about a kernel loads it. Loading it at its launch could wait for another, and so hide a race.
static void load_module(void) {
    Handle kernels[] = {current.mix, current.bump, current.delay};
    size_t attributes[64];
    for (int i = 0; i < 3 && dlsym(linked, "cudaFuncGetAttributes"); i++) {
        enum { NO_IMAGE = 209, NO_JIT = 221, JIT_IS_OFF = 223 };
        int code = CALL_UNCHECKED(cudaFuncGetAttributes, attributes, kernels[i]);
        if (code == NO_IMAGE || (code >= NO_JIT && code <= JIT_IS_OFF)) require_success(code, __LINE__);
    }
}
#else // LIBCUDART
static void load_module(void) {
#if RUNTIME_ROUTE
    CALL(cuLibraryLoadData, &current.module, kernels_as_ptx(), 0, 0, 0, 0, 0, 0);
    CALL(cuLibraryGetKernel, &current.mix, current.module, "mix");
    CALL(cuLibraryGetKernel, &current.bump, current.module, "bump");
    CALL(cuLibraryGetKernel, &current.delay, current.module, "delay");
    Handle loaded, kernels[] = {current.mix, current.bump, current.delay};
    for (int i = 0; i < 3; i++) CALL(cuKernelGetFunction, &loaded, kernels[i]);
#else
    CALL(cuModuleLoadData, &current.module, kernels_as_ptx());
    CALL(cuModuleGetFunction, &current.mix, current.module, "mix");
    CALL(cuModuleGetFunction, &current.bump, current.module, "bump");
    CALL(cuModuleGetFunction, &current.delay, current.module, "delay");
#endif
}
#endif // LIBCUDART

//? begin_context(
static struct Context outer_contexts[16];
static void begin_context(void) {
    outer_contexts[scope_depth] = current;
#if RUNTIME_ROUTE
    if (looked_up("cuCtxCreate_v4")) CALL(cuCtxCreate_v4, &current.context, NULL, 0, gpu);
    else CALL(cuCtxCreate_v2, &current.context, 0, gpu);
#else
    CALL(cuCtxCreate_v2, &current.context, 0, gpu);
#endif
    load_module();
    begin_scope();
}

//? end_context(
static void end_context(void) {
    end_scope();
    CALL(cuCtxDestroy_v2, current.context);
    current = outer_contexts[scope_depth];
    CALL(cuCtxSetCurrent, current.context);
}

//? begin_capture(
static size_t first_captured_effect;
static void begin_capture(Handle stream) {
    enum { CU_STREAM_CAPTURE_MODE_RELAXED = 2 };
    first_captured_effect = effect_count;
    CALL(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

//? end_capture(
static void destroy_graph(Object *graph) { CALL(cuGraphExecDestroy, graph->handle); }
static Object *end_capture(Handle stream) {
    Object *graph = new_object(destroy_graph);
    Handle captured;
    CALL(cuStreamEndCapture, stream, &captured);
#ifdef LIBCUDART
    if (dlsym(linked, "cudaGraphInstantiateWithFlags")) CALL(cuGraphInstantiateWithFlags, &graph->handle, captured, 0);
    else CALL(cuGraphInstantiate_v2, &graph->handle, captured, NULL, NULL, 0);
#else // LIBCUDART
#if RUNTIME_ROUTE
    if (!looked_up("cuGraphInstantiateWithFlags")) CALL(cuGraphInstantiate_v2, &graph->handle, captured, NULL, NULL, 0);
    else CALL(cuGraphInstantiateWithFlags, &graph->handle, captured, 0);
#else
    if (dlsym(linked, "cuGraphInstantiate_v2")) CALL(cuGraphInstantiate_v2, &graph->handle, captured, NULL, NULL, 0);
    else CALL(cuGraphInstantiateWithFlags, &graph->handle, captured, 0);
#endif
#endif // LIBCUDART
    CALL(cuGraphDestroy, captured);
    graph->effect_count = effect_count - first_captured_effect;
    effect_count = first_captured_effect;
    size_t bytes = graph->effect_count * sizeof(Effect);
    graph->effects = memcpy(malloc(bytes), effects + effect_count, bytes);
    return graph;
}

//? expect_replay(
static void expect_replay(Object *graph) {
    for (size_t i = 0; i < graph->effect_count; i++) expect(graph->effects[i]);
}

//? launch_kernel(
typedef struct { unsigned grid[3], block[3]; } Shape;
static void launch_kernel(Handle kernel, Shape shape, Handle stream, void **parameters) {
    unsigned *grid = shape.grid, *block = shape.block;
#ifdef LIBCUDART
    // The calls that nvcc makes of <<< >>>. The kernel's handle is kept at its address.
    Dim3 blocks = {0}, threads = {0};
    size_t shared_bytes = 0;
    Handle queue = NULL, *handle = kernel;
    CALL(__cudaPushCallConfiguration, (Dim3){grid[0], grid[1], grid[2]}, (Dim3){block[0], block[1], block[2]}, 0, stream);
    if (runtime_version >= 13000 && !*handle) CALL(__cudaGetKernel, handle, kernel);
    CALL(__cudaPopCallConfiguration, &blocks, &threads, &shared_bytes, &queue);
    if (runtime_version >= 13000) CALL(__cudaLaunchKernel, *handle, blocks, threads, parameters, shared_bytes, queue);
    else CALL(cudaLaunchKernel, kernel, blocks, threads, parameters, shared_bytes, queue);
#else // LIBCUDART
    CALL(cuLaunchKernel, kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0, stream, parameters, NULL);
#endif // LIBCUDART
}

//? threads_of(
static unsigned threads_of(Shape shape) {
    return shape.grid[0] * shape.grid[1] * shape.grid[2] * shape.block[0] * shape.block[1] * shape.block[2];
}

//? launch_mix(
static void launch_mix(Spot to, Spot from, unsigned bytes, Shape shape, Handle stream) {
    CUdeviceptr target = to.buffer->device + to.offset, source = from.buffer->device + from.offset;
    unsigned threads = threads_of(shape), key = fresh_key();
    launch_kernel(current.mix, shape, stream, (void *[]){&target, &source, &bytes, &threads, &key});
    expect((Effect){.kind = MIX, .to = to, .from = from, .bytes = bytes, .key = key});
}

//? launch_bump(
static void launch_bump(Spot to, unsigned bytes, Shape shape, Handle stream) {
    CUdeviceptr target = to.buffer->device + to.offset;
    unsigned threads = threads_of(shape), key = fresh_key();
    launch_kernel(current.bump, shape, stream, (void *[]){&target, &bytes, &threads, &key});
    expect((Effect){.kind = MIX, .to = to, .bytes = bytes, .key = key});
}

//? watch_delays(
// Each delay adds its key to one word, so that a lost one shows.
static void watch_delays(void) { current.sum_of_delays = new_device_buffer("(delays)", 4); }
static void launch_delay(unsigned microseconds, Handle stream) {
    unsigned key = fresh_key();
    Shape one_thread = {{1, 1, 1}, {1, 1, 1}};
    launch_kernel(current.delay, one_thread, stream, (void *[]){&current.sum_of_delays->device, &microseconds, &key});
    expect((Effect){.kind = ADD, .to = at(current.sum_of_delays, 0), .bytes = 4, .key = key});
}

//? queue_callback(
typedef struct { Effect effect; unsigned microseconds; } Callback;
static void run_callback(void *data) {
    Callback *callback = data;
    Spot to = callback->effect.to, from = callback->effect.from;
    if (callback->microseconds > 0) sleep_for(callback->microseconds);
    apply(callback->effect, to.buffer->host + to.offset, from.buffer->host + from.offset);
}
static void queue_callback(Spot to, Spot from, size_t bytes, unsigned microseconds, Handle stream) {
    Callback *callback = malloc(sizeof *callback);
    *callback = (Callback){{.kind = MIX, .to = to, .from = from, .bytes = bytes, .key = fresh_key()}, microseconds};
    CALL(cuLaunchHostFunc, stream, run_callback, callback);
    expect(callback->effect);
}

//? in_new_thread(
static void *run_thread(void *steps) {
#ifdef LIBCUDART
    CALL(cudaSetDevice, gpu);
#else // LIBCUDART
    CALL(cuCtxSetCurrent, current.context);
#endif // LIBCUDART
    ((void (*)(void))steps)();
    return NULL;
}
// Threads are looked up, since an older glibc would need -lpthread for them.
static void in_new_thread(void (*steps)(void)) {
    void *threads = dlopen("libpthread.so.0", RTLD_NOW);
    int (*create)(unsigned long *, void *, void *(*)(void *), void *) = dlsym(threads, "pthread_create");
    int (*join)(unsigned long, void **) = dlsym(threads, "pthread_join");
    unsigned long thread;
    if (create(&thread, NULL, run_thread, (void *)steps) != 0) exit_code = 125, FAIL("cannot start a thread");
    join(thread, NULL);
}

static void steps(void);

int main(int count, char **arguments) {
    const int signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) signal(signals[i], on_signal);
    atexit(at_the_end);
    puts("BEGIN expect a STATUS line at the end");
    fflush(stdout);
    srandom(time(NULL) ^ getpid() << 12);
#ifdef LIBCUDART
    const char *name = count > 1 ? arguments[1] : LIBCUDART;
    char here[4096];
    snprintf(here, sizeof here, "./%s", name);
    // A path means that file alone. Otherwise a preloaded library comes first, as for a linked program.
    int is_path = strchr(name, '/') != NULL;
    if (!is_path && access(here, F_OK) == 0) name = here;
    libcuda = dlopen(name, is_path ? RTLD_NOW : RTLD_NOW | RTLD_GLOBAL);
    linked = is_path ? libcuda : RTLD_DEFAULT;
    if (!libcuda) FAIL("CUDA_ERROR %s", dlerror());
    register_kernels();
    CALL(cudaSetDevice, gpu);
    CALL(cuMemFree_v2, 0);
    CALL(cudaRuntimeGetVersion, &runtime_version);
#else // LIBCUDART
    libcuda = dlopen(count > 1 ? arguments[1] : "libcuda.so.1", count > 1 ? RTLD_NOW : RTLD_NOW | RTLD_GLOBAL);
    linked = count > 1 ? libcuda : RTLD_DEFAULT;
    if (!libcuda) FAIL("CUDA_ERROR %s", dlerror());
#if RUNTIME_ROUTE
    look_up_all_calls();
#endif
    CALL(cuInit, 0);
    CALL(cuDeviceGet, &gpu, 0);
    CALL(cuDevicePrimaryCtxRetain, &current.context, gpu);
    CALL(cuCtxSetCurrent, current.context);
#endif // LIBCUDART
    load_module();
    exit_code = 1;
    begin_scope();
    steps();
    end_scope();
#ifdef LIBCUDART
    CALL_UNCHECKED(__cudaUnregisterFatBinary, current.module);
#else // LIBCUDART
    CALL(cuDevicePrimaryCtxRelease_v2, gpu);
#endif // LIBCUDART
    is_finished = 1;
    return 0;
}

// ---- The script ----

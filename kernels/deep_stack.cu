#include "common.cuh"

NEEDS_REAL_GPU

// The compiler cannot know how deep a recursion goes, so only the context's limit makes room for it.
// Each level takes 80 bytes and a few more for its call.
static __device__ __noinline__ unsigned descend(unsigned word, unsigned depth) {
    volatile unsigned own[20];
#pragma unroll 1
    for (unsigned i = 0; i < 20; i++) own[i] = word + i;
    const unsigned below = depth > 1 ? descend(mixed(word, depth), depth - 1) : 0;
    return below + own[word % 20];
}

KERNEL recurse(const unsigned *input, unsigned *output, unsigned depth) {
    output[thread_index()] = descend(input[thread_index()], depth < 14 ? depth : 14);
}

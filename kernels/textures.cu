#include "common.cuh"

NEEDS_REAL_GPU

KERNEL fetch_linear(unsigned long long texture, unsigned *output, unsigned key) {
    output[thread_index()] = mixed(tex1Dfetch<unsigned>(texture, thread_index()), key);
}

// Reads a square of 256 by 256 with its sides swapped, so that the array's own layout matters.
KERNEL fetch_transposed(unsigned long long texture, unsigned *output, unsigned key) {
    output[thread_index()] = mixed(tex2D<unsigned>(texture, blockIdx.x + 0.5f, threadIdx.x + 0.5f), key);
}

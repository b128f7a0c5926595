#include "common.cuh"

NEEDS_REAL_GPU

KERNEL keep_on_heap(const unsigned *input, unsigned long long *blocks, unsigned key) {
    unsigned *block = (unsigned *)malloc(64);
    if (block) block[15] = mixed(input[thread_index()], key);
    blocks[thread_index()] = (unsigned long long)block;
}

KERNEL take_from_heap(const unsigned long long *blocks, unsigned *output) {
    unsigned *block = (unsigned *)blocks[thread_index()];
    if (block) output[thread_index()] = block[15];
    free(block);
}

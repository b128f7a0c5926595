#include "common.cuh"
#include "hold.cuh"

// Every parameter has eight bytes, as a recipe passes them. Its buffers have 4,096 words.
KERNEL scramble(const unsigned *input, unsigned *output, unsigned long long key) {
    if (thread_index() < 4096) output[thread_index()] = mixed(input[thread_index()], key);
}

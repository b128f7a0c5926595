#include "common.cuh"

KERNEL histogram(const unsigned char *bytes, unsigned *bins, unsigned *largest, int count) {
    int i = thread_index();
    if (i >= count) return;
    unsigned byte = bytes[i];
    atomicAdd(bins + byte, 1u);
    atomicMax(largest, byte);
}

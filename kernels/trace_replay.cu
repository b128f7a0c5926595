#include "common.cuh"

// Keeps a sum of each block of 256 bytes, and lists the address of each block whose sum has changed.
// `list[0]` has their count, which may exceed the capacity. `memory` is a number, since it may be mapped in pieces.
KERNEL note_changes(unsigned long long memory, unsigned long long bytes, unsigned *sums, unsigned long long *list, unsigned capacity) {
    const unsigned long long block = 1ull * blockIdx.x * blockDim.x + threadIdx.x, first = 256 * block;
    if (first >= bytes) return;
    unsigned long long sum = 0;
    if (bytes - first >= 256) {
        const unsigned long long *words = (const unsigned long long *)(memory + first);
#pragma unroll 8
        for (int i = 0; i < 32; i++) sum = (sum ^ sum >> 29 ^ words[i]) * 0x9e3779b97f4a7c15ull + 1;
    } else {
#pragma unroll 1
        for (unsigned long long i = first; i < bytes; i++)
            sum = (sum ^ sum >> 29 ^ ((const unsigned char *)memory)[i]) * 0x9e3779b97f4a7c15ull + 1;
    }
    const unsigned folded = sum ^ sum >> 32;
    if (sums[block] == folded) return;
    sums[block] = folded;
    const unsigned place = atomicAdd((unsigned *)list, 1u);
    if (place < capacity) list[1 + place] = memory + first;
}

#include "common.cuh"
#include "mix.cuh"

__device__ unsigned table[256];

// Reaches both variables by name, not through a parameter. One block of 256 threads.
KERNEL update_table(unsigned key) { table[threadIdx.x] = mixed(table[threadIdx.x], key) + witness[threadIdx.x % 64]; }

// module_twin.cu has another kernel of this name.
KERNEL sign(unsigned *output, unsigned key) { output[thread_index()] = mixed(thread_index(), key); }

#include "common.cuh"

// module_load.cu has another kernel of this name.
KERNEL sign(unsigned *output, unsigned key) { output[thread_index()] = ~mixed(thread_index(), key); }

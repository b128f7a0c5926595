#include "common.cuh"

// module_twin.cu has a kernel of this name with other parameters.
KERNEL sign(unsigned *output, unsigned long long keys, unsigned last_key) {
    output[thread_index()] = mixed(mixed(mixed(thread_index(), keys), keys >> 32), last_key);
}

// The simulator tells files apart by the names of their kernels.
KERNEL cousin() {}

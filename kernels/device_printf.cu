#include "common.cuh"

NEEDS_REAL_GPU

KERNEL greet(const unsigned *input, unsigned *output, unsigned key) {
    output[0] = mixed(input[0], key);
    printf("%s %08x %u\n", "kernel_features", output[0], key);
}

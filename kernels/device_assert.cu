#include "common.cuh"

NEEDS_REAL_GPU

// What `assert` expands to. One thread at most fails it.
KERNEL mix_or_assert(const unsigned *input, unsigned *output, unsigned key, int failing_thread) {
    if (thread_index() == failing_thread) __assert_fail("asked for with --fault-gpu", "device_assert.cu", 7, "mix_or_assert");
    output[thread_index()] = mixed(input[thread_index()], key);
}

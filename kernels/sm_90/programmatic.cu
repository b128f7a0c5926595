#include "clock.cuh"
#include "common.cuh"

NEEDS_REAL_GPU

// Lets the next kernel start, and only a millisecond later writes what that one needs.
KERNEL lead(const unsigned *input, unsigned *output, unsigned key) {
    asm volatile("griddepcontrol.launch_dependents;");
    // The layer under test may stop the clock, so the spins are capped too.
    const unsigned long long start = nanoseconds();
#pragma unroll 1
    for (unsigned spins = 0; nanoseconds() - start < 1000000 && spins < 1u << 20; spins++) {}
    output[thread_index()] = mixed(input[thread_index()], key);
}

KERNEL follow(const volatile unsigned *input, unsigned *output, unsigned key) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
    output[thread_index()] = mixed(input[thread_index()], key);
}

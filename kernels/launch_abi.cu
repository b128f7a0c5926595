#include "common.cuh"
#include "shared_memory.cuh"

// Narrow parameters between wide ones, so that each needs padding.
KERNEL echo_widths(unsigned char a, unsigned long long b, unsigned short c, float d, unsigned char e,
                   double f, unsigned *echo, unsigned g) {
    const unsigned long long f_bits = __double_as_longlong(f);
    echo[0] = a, echo[1] = b, echo[2] = b >> 32, echo[3] = c, echo[4] = __float_as_uint(d);
    echo[5] = e, echo[6] = f_bits, echo[7] = f_bits >> 32, echo[8] = g;
}

KERNEL echo_320(unsigned *echo, const Words<80> block) {
    if (thread_index() < 80) echo[thread_index()] = block.at[thread_index()];
}

// With the pointer, 4,096 bytes: the most that every driver takes.
KERNEL echo_4096(unsigned *echo, const Words<1022> block) {
    if (thread_index() < 1022) echo[thread_index()] = block.at[thread_index()];
}

// Adding shows a thread that runs twice as well as one that never runs.
KERNEL visit(unsigned *visits, unsigned step, unsigned count) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(visits + i, step);
}

KERNEL shuffle(const unsigned *input, unsigned *output) {
    unsigned value = input[thread_index()];
    for (unsigned flip = 1; flip < 32; flip *= 2) value = mixed(__shfl_xor_sync(~0u, value, flip), value >> 1);
    output[thread_index()] = __shfl_sync(~0u, value, (threadIdx.x * 5 + 3) % 32);
}

// One 16-byte load and two 8-byte stores, which rotate the four words.
KERNEL rotate(const uint4 *input, uint2 *output) {
    const uint4 quad = input[thread_index()];
    output[2 * thread_index()] = uint2{quad.y, quad.z};
    output[2 * thread_index() + 1] = uint2{quad.w, quad.x};
}

KERNEL draw_tickets(unsigned *counter, unsigned *tickets) { tickets[thread_index()] = atomicAdd(counter, 1u); }

// Thread t of every block multiplies product t by its own factor.
KERNEL multiply(unsigned *factors, unsigned *products) {
    unsigned *own = factors + thread_index();
    // This swap must fail, and so only read.
    const unsigned factor = atomicCAS(own, ~*own, 0u) | 1;
    unsigned guess = 0;
    // After the first try, each failure is another block's success. That bounds the loop.
#pragma unroll 1
    for (unsigned tries = 0; tries <= gridDim.x; tries++) {
        const unsigned found = atomicCAS(products + threadIdx.x, guess, guess * factor);
        if (found == guess) return;
        guess = found;
    }
}

#include "clock.cuh"
#include "common.cuh"

NEEDS_REAL_GPU

// Each block has the copy engine fetch one tile of 16 by 16 words, and writes the tile out row by row.
KERNEL fetch_tiles(const __grid_constant__ Aligned<16> map, unsigned *output, unsigned key) {
    __shared__ __align__(128) unsigned tile[256];
    __shared__ unsigned long long arrival;
    const unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrival);
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 1024;" ::"r"(barrier) : "memory");
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                     ::"r"(to), "l"(&map), "r"(blockIdx.x % 16 * 16), "r"(blockIdx.x / 16 * 16), "r"(barrier) : "memory");
    }
    __syncthreads();
    // A wrong map may bring too few bytes, so the wait gives up.
    unsigned has_arrived = 0;
    const unsigned long long start = nanoseconds();
#pragma unroll 1
    for (unsigned spins = 0; !has_arrived && nanoseconds() - start < 2000000000 && spins < 1u << 22; spins++)
        asm volatile("{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], 0; selp.u32 %0, 1, 0, done; }"
                     : "=r"(has_arrived) : "r"(barrier) : "memory");
    if (has_arrived) output[thread_index()] = mixed(tile[threadIdx.x], key);
}

// A launch without its cluster attribute has clusters of one block. These kernels then give wrong data, and
// never reach outside their cluster.
#include "common.cuh"

NEEDS_REAL_GPU

static __device__ inline unsigned blocks_in_cluster() {
    unsigned count;
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(count));
    return count;
}

static __device__ inline unsigned rank_in_cluster() {
    unsigned rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

static __device__ inline void sync_cluster() {
    asm volatile("barrier.cluster.arrive;\n\tbarrier.cluster.wait;" ::: "memory");
}

KERNEL cluster_ranks(unsigned *output, unsigned key) {
    output[thread_index()] = mixed(blocks_in_cluster() * 256 + rank_in_cluster(), key);
}

// Each thread takes its value from the shared memory of the next block in its cluster. Blocks of 256.
KERNEL cluster_exchange(const unsigned *input, unsigned *output) {
    __shared__ unsigned tile[256];
    tile[threadIdx.x] = input[thread_index()];
    sync_cluster();
    const unsigned *theirs;
    const unsigned next = (rank_in_cluster() + 1) % blocks_in_cluster();
    asm("mapa.u64 %0, %1, %2;" : "=l"(theirs) : "l"(tile + threadIdx.x), "r"(next));
    output[thread_index()] = *theirs;
    // No block may end while another reads from it.
    sync_cluster();
}

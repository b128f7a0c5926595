// Kernels with static and with dynamic shared memory.

// Four times over, each thread takes in the value of its mirror image in the block of 256.
KERNEL mirror(const unsigned *input, unsigned *output) {
    __shared__ unsigned tile[256];
    unsigned value = input[thread_index()];
    for (int turn = 0; turn < 4; turn++) {
        tile[threadIdx.x] = value;
        __syncthreads();
        value = mixed(tile[255 - threadIdx.x], value >> 1);
        __syncthreads();
    }
    output[thread_index()] = value;
}

// Each block reverses `per_block` words.
KERNEL reverse(const unsigned *input, unsigned *output, unsigned per_block) {
    extern __shared__ unsigned dynamic_shared[];
    const unsigned first = blockIdx.x * per_block;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < per_block; i += blockDim.x) dynamic_shared[i] = input[first + i];
    __syncthreads();
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < per_block; i += blockDim.x) output[first + i] = dynamic_shared[per_block - 1 - i];
}

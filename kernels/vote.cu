// The example of a kernel that the simulator cannot run: it has no imitation of either intrinsic.
#include "common.cuh"

NEEDS_REAL_GPU

// Each thread of one warp writes how many of the warp's words are odd.
KERNEL count_odd(const unsigned *in, unsigned *out) {
    out[threadIdx.x] = __popc(__ballot_sync(~0u, in[threadIdx.x] & 1));
}

// What every .cu file starts with. Kernels must keep to PTX ISA 6.0 and sm_35, and use no header.
#pragma once

// Put this at the start of a line: the build helper reads the signature that follows, and gives Rust a
// typed handle.
#ifndef KERNEL
#define KERNEL extern "C" __global__ void
#endif

// Put this on a line of its own in a file that the simulator cannot run, as when it uses an intrinsic that
// the simulator lacks. There, a case that loads the file is then skipped.
#define NEEDS_REAL_GPU

// A parameter block that Rust passes as [u32; N].
template <int N> struct Words {
    unsigned at[N];
};

// A structure of pointers, which Rust passes as [u64; N].
template <int N> struct Addresses {
    unsigned *at[N];
};

// Opaque bytes such as a tensor map, which Rust passes as [u64; N].
template <int N> struct alignas(64) Aligned {
    unsigned long long at[N];
};

static __device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// The same as probe_core::data::mix.
static __device__ inline unsigned mixed(unsigned word, unsigned key) { return word * 0x2c1b3c6du + key; }

// Known data that reaches the device with the module. When every buffer reads back wrong, reading
// this tells a broken upload from a broken readback. The same as probe_core::data::known_data.
// Diagnosis finds it by this name.
#define WITNESS_1(i) ((i) + 1u) * 0x9e3779b1u
#define WITNESS_4(i) WITNESS_1(i), WITNESS_1(i + 1), WITNESS_1(i + 2), WITNESS_1(i + 3)
#define WITNESS_16(i) WITNESS_4(i), WITNESS_4(i + 4), WITNESS_4(i + 8), WITNESS_4(i + 12)
__device__ unsigned witness[64] = {WITNESS_16(0), WITNESS_16(16), WITNESS_16(32), WITNESS_16(48)};

//! Claim: mapped blocks and pools behave as the allocators of PyTorch, llama.cpp and NCCL rely on.
//!
//! A failure means that the layer imitates these calls with plain allocations, or keeps the wrong lifetimes.

mod mapping;
mod numa;
mod pools;

use probe_core::{Attribute, Need, TestCase};
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    const VMM: Attribute = Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
    const POOLS: Attribute = Attribute::MEMORY_POOLS_SUPPORTED;
    // Pools came with CUDA 11.2, and their counters with 11.3.
    const COUNTERS: Need = Need::Cuda(11030);
    PROBE.run_cases(&[
        TestCase::new(
            "release_after_map",
            "A block that is released while it is mapped stays its own",
            mapping::release_after_map,
        )
        .needs(VMM)
        .catches("recycle-memory", "unknown"),
        TestCase::new(
            "kernel_across_blocks",
            "A kernel reaches across two adjacent blocks",
            mapping::kernel_across_blocks,
        )
        .needs(VMM)
        .catches("short-launch once=1", "launch"),
        TestCase::new(
            "copy_across_blocks",
            "A copy reaches across two adjacent blocks",
            mapping::copy_across_blocks,
        )
        .needs(VMM)
        .catches("truncate-copy", "copy"),
        TestCase::new(
            "two_addresses",
            "A block that is mapped twice is the same memory at both",
            mapping::two_addresses,
        )
        .needs(VMM)
        .catches("shadow-mapping once=2", "unknown"),
        TestCase::new(
            "retain_handle",
            "An address leads back to the handle of its block",
            mapping::retain_handle,
        )
        .needs(VMM)
        .catches("skip call=cuMemRetainAllocationHandle", "wrong-value name=handle"),
        TestCase::new("export", "A second process shares a block through a file descriptor", mapping::export)
            .needs(VMM)
            .needs(Attribute::HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED)
            .needs(Need::SecondContext)
            .with_peer(mapping::import)
            .catches("shadow-mapping", "unknown")
            .catches(
                "skip call=cuMemExportToShareableHandle",
                "driver-error call=cuMemExportToShareableHandle",
            ),
        TestCase::new(
            "host_location",
            "Kernels and the CPU share a block that lies on the host",
            mapping::host_location,
        )
        .needs(VMM)
        .needs(Need::Cuda(12020))
        .catches("drop-launch", "launch"),
        TestCase::new("own_pool", "Memory from a program's own pool works", pools::own_pool)
            .needs(POOLS)
            .catches("drop-launch", "launch"),
        TestCase::new("pool_usage", "A pool counts what is allocated from it", pools::usage)
            .needs(POOLS)
            .needs(COUNTERS)
            .catches("skip call=cuMemFreeAsync", "wrong-value name=used_bytes"),
        TestCase::new(
            "pool_threshold",
            "A pool keeps freed memory up to its release threshold",
            pools::threshold,
        )
        .needs(POOLS)
        .needs(COUNTERS)
        .catches("skip call=cuMemPoolSetAttribute", "wrong-value name=threshold"),
        TestCase::new("pool_trim", "Trimming a pool leaves its live allocations alone", pools::trim)
            .needs(POOLS)
            .catches("recycle-memory once=1", "unknown"),
        TestCase::new(
            "pool_trim_releases",
            "Trimming a pool that is not in use empties it",
            pools::trim_releases,
        )
        .needs(POOLS)
        .needs(COUNTERS)
        .catches("skip call=cuMemPoolTrimTo", "wrong-value name=reserved_bytes"),
    ])
}

//! Claim: every byte of device memory is its own, and each operation changes exactly its range.
//!
//! A failure means that the layer translates an address, a size or a lifetime wrongly.

mod large_copy;
mod lifetimes;
mod ranges;
mod scan;
mod size;
mod sweep;

use probe_core::{Attribute, TestCase};
use size::Options;
use std::process::ExitCode;

probe_core::probe!();

fn main() -> ExitCode {
    const VMM: Attribute = Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
    PROBE.with_precondition(size::require_it_to_be_free).run_cases_with::<Options>(&[
        TestCase::new("sweep", "No two offsets of a large allocation lead to the same memory", sweep::whole)
            .catches("alias-memory", "unknown")
            .catches_with("--size 192M", "alias-memory", "unknown")
            .catches_with("--size 192M", "lose-readback once=20", "readback")
            .catches_with("--size 192M", "corrupt-readback once=32", "readback")
            .catches_with("--size 192M", "late-readback once=8 delay_ms=500", "readback"),
        TestCase::new(
            "past_4g",
            "Copies and kernels reach offsets that do not fit in 32 bits",
            sweep::past_4g,
        )
        .catches_with("--size 4100M", "wrap-offset", "upload"),
        TestCase::new(
            "odd_copies",
            "Copies at odd offsets and sizes move exactly their range",
            ranges::odd_copies,
        )
        .catches("overrun-upload", "upload"),
        TestCase::new("memset_8", "A memset of bytes sets exactly its range", |run| ranges::memset(run, 1))
            .catches("truncate-memset", "memset"),
        TestCase::new("memset_16", "A memset of 16-bit values sets exactly its range", |run| {
            ranges::memset(run, 2)
        })
        .catches("lose-memset once=5", "memset"),
        TestCase::new("memset_32", "A memset of words sets exactly its range", |run| ranges::memset(run, 4))
            .catches("truncate-memset once=3", "memset"),
        TestCase::new("device_copy", "A copy within the device moves exactly its range", ranges::device_copy)
            .catches("lose-copy once=2", "copy"),
        TestCase::new("copy_2d", "A 2D copy moves exactly its rectangle", ranges::copy_2d)
            .catches("truncate-copy", "copy"),
        TestCase::new(
            "after_free",
            "A free harms neither other memory nor later calls",
            lifetimes::after_free,
        )
        .catches("error call=cuLaunchKernel from=2 code=1", "driver-error call=cuLaunchKernel"),
        TestCase::new(
            "vmm_remap",
            "Blocks that are mapped in turn at one address keep their contents",
            lifetimes::vmm_remap,
        )
        .needs(VMM)
        .catches("skip call=cuMemUnmap,cuMemMap from=2", "unknown"),
        TestCase::new("vmm_in_thread", "Remapping works from a second thread too", |run| {
            run.in_threads(1, lifetimes::vmm_remap)
        })
        .needs(VMM)
        .catches("crash call=cuMemCreate", "crash call=cuMemCreate"),
        TestCase::new(
            "pool",
            "Memory from a pool is allocated and freed in the order of its stream",
            lifetimes::pool,
        )
        .needs(Attribute::MEMORY_POOLS_SUPPORTED)
        .catches("drop-launch once=4", "launch"),
        TestCase::new(
            "copy_above_256m",
            "An upload and a download of 257 MiB are right",
            large_copy::both_ways,
        )
        .catches("error call=cuMemcpyHtoD above=268435456", "driver-error call=cuMemcpyHtoD")
        .catches("truncate-readback above=268435456", "readback"),
    ])
}

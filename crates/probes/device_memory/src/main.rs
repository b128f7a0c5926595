//! Claim: every byte of device memory is its own, and each operation changes exactly its range.
//!
//! A failure means that the layer translates an address, a size or a lifetime wrongly.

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
        TestCase::new("sweep", "No two offsets of a large allocation lead to the same memory", sweep::whole),
        TestCase::new(
            "past_4g",
            "Copies and kernels reach offsets that do not fit in 32 bits",
            sweep::past_4g,
        ),
        TestCase::new(
            "odd_copies",
            "Copies at odd offsets and sizes move exactly their range",
            ranges::odd_copies,
        ),
        TestCase::new("memset_8", "A memset of bytes sets exactly its range", |run| ranges::memset(run, 1)),
        TestCase::new("memset_16", "A memset of 16-bit values sets exactly its range", |run| {
            ranges::memset(run, 2)
        }),
        TestCase::new("memset_32", "A memset of words sets exactly its range", |run| ranges::memset(run, 4)),
        TestCase::new("device_copy", "A copy within the device moves exactly its range", ranges::device_copy),
        TestCase::new("copy_2d", "A 2D copy moves exactly its rectangle", ranges::copy_2d),
        TestCase::new(
            "after_free",
            "A free harms neither other memory nor later calls",
            lifetimes::after_free,
        ),
        TestCase::new(
            "vmm_remap",
            "Blocks that are mapped in turn at one address keep their contents",
            lifetimes::vmm_remap,
        )
        .needs(VMM),
        TestCase::new("vmm_in_thread", "Remapping works from a second thread too", |run| {
            run.in_threads(1, lifetimes::vmm_remap)
        })
        .needs(VMM),
        TestCase::new(
            "pool",
            "Memory from a pool is allocated and freed in the order of its stream",
            lifetimes::pool,
        )
        .needs(Attribute::MEMORY_POOLS_SUPPORTED),
    ])
}

//! Claim: every byte of device memory is its own, and each operation changes exactly its range.
//!
//! A failure means that the layer translates an address, a size or a lifetime wrongly.

mod lifetimes;
mod ranges;
mod size;
mod sweep;

use argh::FromArgs;
use probe_core::Case;
use size::Size;
use std::process::ExitCode;

probe_core::probe!();

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// how much to sweep: 512M, 8G, or 50% of what is free (default 64M)
    #[argh(option, default = "Size::Bytes(64 << 20)")]
    size: Size,
}

const FIXED_SIZE: &[Case] = &[
    ("odd_copies", ranges::odd_copies),
    ("memset_8", |run| ranges::memset(run, 1)),
    ("memset_16", |run| ranges::memset(run, 2)),
    ("memset_32", |run| ranges::memset(run, 4)),
    ("device_copy", ranges::device_copy),
    ("copy_2d", ranges::copy_2d),
    ("after_free", lifetimes::after_free),
    ("vmm_remap", lifetimes::vmm_remap),
    ("vmm_in_thread", |run| run.in_threads(1, lifetimes::vmm_remap)),
    ("pool", lifetimes::pool),
];

fn main() -> ExitCode {
    let names: Vec<_> =
        ["sweep", "past_4g"].into_iter().chain(FIXED_SIZE.iter().map(|case| case.0)).collect();
    PROBE.suite(&names, |run, Options { size }| {
        run.case("sweep", || sweep::whole(run, size.bytes(run)?))?;
        run.case("past_4g", || sweep::past_4g(run, size.bytes(run)?))?;
        run.cases(FIXED_SIZE)
    })
}

//! Claim: every byte of device memory is its own, and each operation changes exactly its range.
//!
//! A failure means that the layer translates an address, a size or a lifetime wrongly.

mod lifetimes;
mod ranges;
mod scan;
mod size;
mod sweep;

use argh::FromArgs;
use probe_core::{Case, Outcome, Run, Stop};
use size::Size;
use std::process::ExitCode;

probe_core::probe!();

const DEFAULT_BYTES: usize = 64 << 20;

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// how much to sweep: 512M, 8G, or 50% of what is free (default 64M)
    #[argh(option)]
    size: Option<Size>,
}

type SizedCase = (&'static str, fn(&Run, usize) -> Outcome);

const SIZED: &[SizedCase] = &[("sweep", sweep::whole), ("past_4g", sweep::past_4g)];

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

fn names() -> Vec<&'static str> {
    SIZED.iter().map(|case| case.0).chain(FIXED_SIZE.iter().map(|case| case.0)).collect()
}

fn main() -> ExitCode {
    PROBE.suite(&names(), experiment)
}

fn experiment(run: &Run, Options { size }: &Options) -> Outcome {
    let chosen = match size.as_ref().map(|size| size.bytes(run)).transpose() {
        // The other cases must not add up to an OK for a size that was never tested.
        Err(Stop::Skip(why)) => {
            return names().iter().try_for_each(|name| run.case(name, || Err(Stop::Skip(why.clone()))));
        }
        chosen => chosen?,
    };
    let bytes = || chosen.map_or_else(|| run.free_memory().map(|free| DEFAULT_BYTES.min(free / 2)), Ok);
    SIZED.iter().try_for_each(|(name, case)| run.case(name, || case(run, bytes()?)))?;
    run.cases(FIXED_SIZE)
}

//! Claim: what the driver says about itself, about memory and about a program's mistakes is true.
//!
//! A failure means that the layer makes an answer up, or passes on one that holds only on its other side.

mod accounting;
mod entry_points;
mod errors;
mod freeing;
mod pointers;

use argh::FromArgs;
use std::process::ExitCode;

probe_core::probe!();

#[derive(FromArgs)]
#[argh(description = "")]
struct Options {
    /// also run the case sticky_error, whose kernel writes to a bad address; the kernel log will show a GPU fault
    #[argh(switch)]
    fault_gpu: bool,
}

fn main() -> ExitCode {
    let families =
        [entry_points::cases(), pointers::cases(), accounting::cases(), freeing::cases(), errors::cases()];
    PROBE.run_cases_with::<Options>(&Vec::from_iter(families.into_iter().flatten()))
}

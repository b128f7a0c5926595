//! All that the probes share. Each part uses only those above it:
//!
//! - [`driver`] opens libcuda; one method is one driver call.
//! - [`check`] makes seeded data and names what went wrong. It is pure.
//! - [`harness`] reads the flags, supervises the worker and gives the verdict.
//! - [`lab`] is what an experiment is written with: [`Run`], buffers, cases and holds.

#[cfg(feature = "build")]
pub mod build;
pub mod check;
pub mod driver;
pub mod harness;
pub mod lab;

pub use check::{Mismatch, Pattern, Stage, WedgeInputs, data};
pub use driver::{Attribute, HostMemory, Shape, Stream};
pub use harness::{meanwhile, vectorised};
pub use lab::{Buffer, Case, Hold, HostKind, Outcome, Pair, Probe, Relay, Run, SharedMemory, Stop, Wait};

/// Declares `PROBE` and a typed handle for each kernel that the probe's build.rs embedded.
#[macro_export]
macro_rules! probe {
    () => {
        include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

        const PROBE: $crate::Probe = $crate::Probe::new(
            env!("CARGO_PKG_NAME"),
            env!("CARGO_PKG_VERSION"),
            env!("CARGO_PKG_DESCRIPTION"),
            PROGRAMS,
        );

        $crate::omit_backtraces!();
    };
}

/// Prints one line of a probe's output, through the supervising parent.
#[macro_export]
macro_rules! say {
    ($($format:tt)*) => { $crate::harness::say(format_args!($($format)*)) };
}

//! All that the probes share.
//!
//! # A complete probe
//!
//! `scripts/new-probe.sh FOLDER` makes a crate with these three files. The kernel is in `kernels.cu`:
//!
//! ```cuda
#![doc = include_str!("../../template/kernels.cu")]
//! ```
//!
//! `build.rs` compiles it for every GPU:
//!
//! ```rust,ignore
#![doc = include_str!("../../template/build.rs")]
//! ```
//!
//! In `src/main.rs`, [`probe!`] declares `PROBE` and `VADD`:
//!
//! ```rust,ignore
#![doc = include_str!("../../template/src/main.rs")]
//! ```
//!
//! That gives it the flags, the supervision, the diagnosis and the verdict of every other probe.
//! Read on at [`Run`], [`Buffer`] and [`TestCase`].
//!
//! # The parts
//!
//! Each uses only those above it.
//!
//! - [`driver`] is the crate `cuda-driver`: one method is one driver call.
//! - [`contract`] has the verdicts, lines and exit codes. It is pure.
//! - [`check`] makes seeded data and names what went wrong. It is pure.
//! - [`harness`] reads the flags, supervises the workers and gives the verdict.
//! - [`lab`] is what an experiment is written with: [`Run`] and its buffers.
//! - [`suite`] declares cases, and runs them.
//! - [`fixtures`] has what several probes set up alike: buffer pairs, holds and host-visible memory.
#![deny(missing_docs)]

#[cfg(any(feature = "build", test))]
pub mod build;
pub mod packing;

#[cfg(feature = "probe")]
pub mod check;
#[cfg(feature = "probe")]
pub mod contract;
#[cfg(feature = "probe")]
pub mod fixtures;
#[cfg(feature = "probe")]
pub mod harness;
#[cfg(feature = "probe")]
pub mod lab;
#[cfg(feature = "probe")]
pub mod suite;

#[cfg(feature = "probe")]
pub use {
    check::{Mismatch, WedgeInputs, data},
    contract::{Pattern, Stage, Verdict},
    cuda_driver::{self as driver, Attribute, Code, HostMemory, Route, Shape, Stream, vectorised},
    fixtures::{Hold, HostKind, HostVisible, Pair, ProducerConsumer, Wait},
    harness::Report,
    lab::{Buffer, Comparison, Outcome, Run, Stop},
    suite::{CommandLine, Need, Probe, TestCase, Trials},
};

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

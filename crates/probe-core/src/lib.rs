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
//! - [`contract`] has the verdicts, lines and exit codes. It is pure.
//! - [`driver`] opens libcuda; one method is one driver call.
//! - [`check`] makes seeded data and names what went wrong. It is pure.
//! - [`harness`] reads the flags, supervises the workers and gives the verdict.
//! - [`lab`] is what an experiment is written with: [`Run`], buffers and cases.
//! - [`fixtures`] has what several probes set up alike: buffer pairs, holds and host-visible memory.
#![deny(missing_docs)]

#[cfg(any(feature = "build", test))]
pub mod build;
pub mod check;
pub mod contract;
pub mod driver;
pub mod fixtures;
pub mod harness;
pub mod lab;

pub use check::{Mismatch, WedgeInputs, data};
pub use contract::{Pattern, Stage, Verdict};
pub use driver::{Attribute, Code, HostMemory, Route, Shape, Stream, vectorised};
pub use fixtures::{Hold, HostKind, HostVisible, Pair, ProducerConsumer, Wait};
pub use harness::Report;
pub use lab::{Buffer, CommandLine, Comparison, Need, Outcome, Probe, Run, Stop, TestCase, Trials};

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

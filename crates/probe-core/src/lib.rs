//! All that the probes share.
//!
//! # A complete probe
//!
//! It is a crate with `probe-core` as a dependency, and again as a build dependency with the feature
//! `build`. Its `Cargo.toml` needs a `description`, which `--help` prints. The kernel is in `add.cu`:
//!
//! ```cuda
//! #include "common.cuh"
//!
//! KERNEL vadd(const float *a, const float *b, float *sum, int count) {
//!     int i = thread_index();
//!     if (i < count) sum[i] = a[i] + b[i];
//! }
//! ```
//!
//! `build.rs` compiles it for every GPU:
//!
//! ```no_run
//! # mod probe_core { pub mod build { pub fn embed(_: &[&str]) {} } }
//! # extern crate probe_core as _;
//! fn main() {
//!     probe_core::build::embed(&["add.cu"]);
//! }
//! ```
//!
//! In `src/main.rs`, [`probe!`] declares `PROBE`, and `VADD` with the kernel's parameter types:
//!
//! ```no_run
//! # extern crate probe_core as real;
//! # mod probe_core {
//! #     pub use real::*;
//! #     macro_rules! declare { () => {
//! #         use real::driver::{Kernel, Ptr};
//! #         const PROBE: real::Probe = real::Probe::new("add", "1.0.0", "Adds", &[]);
//! #         const VADD: Kernel<(Ptr<f32>, Ptr<f32>, Ptr<f32>, i32)> = Kernel::new(c"vadd");
//! #     } }
//! #     pub(crate) use declare as probe;
//! # }
//! use probe_core::{Outcome, Run, Shape, Stream, TestCase, data};
//! use std::process::ExitCode;
//!
//! probe_core::probe!();
//!
//! const N: usize = 4096;
//!
//! fn main() -> ExitCode {
//!     PROBE.run_cases(&[TestCase::new("add", "A kernel adds two vectors", add)])
//! }
//!
//! fn add(run: &Run) -> Outcome {
//!     let a = run.alloc("a", N)?;
//!     let b = run.alloc("b", N)?;
//!     let sum = run.alloc("sum", N)?;
//!     let seed = run.key().into();
//!     run.upload_each(&[(&a, &data::floats(seed, 0, 0, N)), (&b, &data::floats(seed, 0, 1, N))])?;
//!     run.launch(VADD, Shape::covering(N), Stream::DEFAULT, (a.ptr(), b.ptr(), sum.ptr(), N as i32))?;
//!     let got = run.download(&sum)?;
//!
//!     sum.expect_each(&a, &b, |a, b| a + b);
//!     run.compare(&sum, &got).stop_if_wrong()
//! }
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
//!
//! The names of earlier releases still work, and are marked as deprecated.
#![deny(missing_docs)]

#[cfg(any(feature = "build", test))]
pub mod build;
pub mod check;
mod compat;
pub mod contract;
pub mod driver;
pub mod fixtures;
pub mod harness;
pub mod lab;

pub use check::{Mismatch, WedgeInputs, data};
pub use compat::at_root::*;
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

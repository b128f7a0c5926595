//! Makes the calls of a [`sequence::Plan`].

mod machine;

pub use machine::{BackEnd, ByDriver, ByRuntime, Execution, Gpu, Halt};

probe_core::probe!();

pub const CALL_SEQUENCE: probe_core::Probe = PROBE;
pub const BUMP_KERNEL: probe_core::driver::Kernel<machine::BumpArguments> = BUMP;

/// The kernels, as text.
pub fn ptx() -> &'static [u8] {
    CALL_SEQUENCE_PROGRAM.images.last().expect("the PTX comes last").bytes()
}

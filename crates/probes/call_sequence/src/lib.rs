//! Makes the driver calls of a [`sequence::Plan`].

mod machine;

pub use machine::{Execution, Gpu, Halt};

probe_core::probe!();

pub const CALL_SEQUENCE: probe_core::Probe = PROBE;

/// The kernels, as text.
pub fn ptx() -> &'static [u8] {
    CALL_SEQUENCE_PROGRAM.images.last().expect("the PTX comes last").bytes()
}

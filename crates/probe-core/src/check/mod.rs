//! Seeded data, exact comparison, and naming what went wrong. Pure: the device is behind [`Reader`].
//!
//! Everything is compared as 32-bit words, so a NaN or a negative zero cannot slip through.

pub mod data;
mod diagnosis;
mod mismatch;
mod record;
mod stage;
mod wedge_inputs;

pub use diagnosis::{Finding, PIECE, Reader, diagnose};
pub use mismatch::{Mismatch, POISON, Pattern, ranges};
pub use record::{Judge, Origin, Race, Record, Shared, Words};
pub use stage::Stage;
pub use wedge_inputs::WedgeInputs;

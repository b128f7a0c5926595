//! Seeded data, exact comparison, and naming what went wrong. Pure: the device is behind [`Reader`].
//!
//! Everything is compared as 32-bit words, so a NaN or a negative zero cannot slip through.

mod classify;
mod contents;
pub mod data;
mod diagnosis;
mod hint;
mod mismatch;
mod record;
mod wedge_inputs;

pub use crate::contract::{Pattern, Stage};
pub(crate) use contents::Contents;
pub use diagnosis::{Finding, PIECE, Reader, diagnose};
pub(crate) use hint::Advice;
pub use mismatch::{Mismatch, POISON, Words, ranges};
pub use record::{Judge, Origin, Race, Record, Shared};
pub use wedge_inputs::{Generated, WedgeInputs};

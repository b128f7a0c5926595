//! The words of a result: which case it is of, what became of it, and how it failed.

pub mod kind;
pub mod pattern;
pub mod signature;
pub mod status;

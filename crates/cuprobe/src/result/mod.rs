//! The words of a result: which case it is of, what became of it, and how it failed.

mod kind;
mod pattern;
pub mod signature;
mod status;

pub use kind::Kind;
pub use pattern::{OWN_RESULT, Pattern, full_name};
pub use status::Status;

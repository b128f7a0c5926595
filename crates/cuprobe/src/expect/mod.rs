//! Expectations: a text file of known failures, against which a run is judged.
//!
//! Users keep these files, so every line that a release accepts must keep its meaning.

mod file;
mod review;
mod rewrite;
mod unmatched;

pub use file::{Expect, Expectations, Known, Rule};
pub use review::{Edit, Review};
pub use rewrite::rewrite;
pub use unmatched::Inventory;

//! What an experiment is written with.
//!
//! A [`Run`] dereferences to the driver, and adds buffers that know what they should hold. Each
//! method says which driver calls it makes; nothing is called behind the probe's back.
//!
//! A *slip* is a mistake in a probe's own source, such as a result that it never checks. It ends in
//! `internal-error`, and is never blamed on the driver.

pub(crate) mod data;
mod limits;
mod modules;
pub(crate) mod names;
pub(crate) mod program;
pub(crate) mod run;
pub(crate) mod session;
pub(crate) mod stop;
mod threads_and_contexts;

pub use data::{Allowed, Buffer, Comparison};
pub use modules::{explain_refusal, why_image_is_unusable};
pub use program::{Image, Packed, Program};
pub use run::Run;
pub use stop::{Outcome, Stop};

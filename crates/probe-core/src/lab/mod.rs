//! What an experiment is written with.
//!
//! A [`Run`] dereferences to the driver, and adds buffers that know what they should hold. Each
//! method says which driver calls it makes; nothing is called behind the probe's back.
//!
//! A *slip* is a mistake in a probe's own source, such as a result that it never checks. It ends in
//! `internal-error`, and is never blamed on the driver.

mod branch;
mod buffer;
mod cases;
mod command_line;
mod compare;
mod landing;
mod ledger;
mod limits;
mod modules;
mod names;
mod opening;
mod own_model;
mod peers;
mod probe;
mod program;
mod run;
mod session;
mod set_up;
mod stop;
mod test_case;
mod transfer;
mod trials;
mod values;

pub use buffer::Buffer;
pub use command_line::CommandLine;
pub use compare::Comparison;
pub use probe::Probe;
pub use program::{Image, Program};
pub use run::Run;
pub use stop::{Outcome, Stop};
pub use test_case::{Need, TestCase};
pub use trials::Trials;
pub use values::Allowed;

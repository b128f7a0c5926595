//! What an experiment is written with.
//!
//! A [`Run`] dereferences to the driver, and adds buffers that know what they should hold. Each
//! method says which driver calls it makes; nothing is called behind the probe's back.

mod branch;
mod buffer;
mod cases;
mod hold;
mod pair;
mod probe;
mod program;
mod relay;
mod run;
mod setup;
mod shared_memory;
mod stop;
mod transfer;
mod verify;

pub use buffer::Buffer;
pub use cases::Case;
pub use hold::{Hold, Wait};
pub use pair::Pair;
pub use probe::Probe;
pub use program::{Image, Program};
pub use relay::Relay;
pub use run::Run;
pub use shared_memory::{HostKind, SharedMemory};
pub use stop::{Outcome, Stop};

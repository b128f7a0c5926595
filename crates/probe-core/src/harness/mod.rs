//! The flags, the supervising parent, the output lines and the verdict.
//!
//! The parent never loads libcuda. It forks a worker, relays the worker's events, watches the
//! board on which each call is published, and alone gives the verdict.

mod board;
mod cpu;
mod event;
mod flags;
mod no_backtrace;
mod peer;
mod process;
mod stdio;
mod supervisor;
mod tally;
mod worker;

pub use cpu::{meanwhile, vectorised};
pub use event::{Ending, Event, Failure};
pub use flags::{Flags, ImageKind, NoOptions, Request, parse, seconds};
pub use peer::Peer;
pub use stdio::print_line;
pub(crate) use supervisor::LONGEST_TICK;
pub use supervisor::{Work, supervise};
pub use worker::{Publisher, Resume, await_resume, pauses_so_far, rest, say, send};

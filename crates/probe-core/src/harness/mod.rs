//! The flags, the supervising parent, the output lines and the verdict.
//!
//! The parent never loads libcuda. It forks a worker, forwards the worker's lines, watches the table
//! of calls in flight, and alone gives the verdict. A probe's author needs only [`Flags`] and the pauses.
//!
//! - A *worker* is the process that loads libcuda and runs the cases. After a failed case, a new one takes over.
//! - A *peer* is a worker's second process, for a case that needs two.
//! - A *trial* is an extra worker whose lines are not printed, and whose verdict goes to the probe's own code.
//! - The *hook* is what happens at a failure, while the worker is held: `--on-failure`, or a pause for `cuprobe`.

mod crash_record;
mod death;
mod failures;
mod file_passing;
mod flags;
mod heartbeat;
mod hook;
mod in_flight;
mod kernel_log;
mod link;
mod message;
mod no_backtrace;
mod opening;
mod own_fault;
mod pause;
mod peer;
mod process;
mod reporter;
mod shared;
mod signals;
mod stdio;
mod supervisor;
mod tally;
mod threads;
mod worker;

pub use flags::{Flags, ImageKind, NoOptions};
pub use link::say;
pub use opening::quoted;
pub use pause::{Resume, await_resume, pauses_so_far, rest};
pub use process::release_free_heap;
pub use reporter::as_diagnosis;
pub use stdio::{output_during, print_line};
pub use supervisor::Work;
pub use tally::Report;

pub(crate) use flags::{Command, read_command_line};
pub(crate) use hook::Hook;
pub(crate) use link::tell_parent;
pub(crate) use message::{CaseEnd, Message};
pub use own_fault::start_thread;
pub(crate) use peer::PeerProcess;
pub(crate) use reporter::CallReporter;
pub(crate) use shared::{case_that_showed, note_position, note_refusal, noted_position};
pub(crate) use supervisor::{AreRelated, Supervisor};
pub(crate) use worker::LONGEST_TICK;

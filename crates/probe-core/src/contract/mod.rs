//! What a probe promises to whoever runs it: its verdicts, lines and exit codes, as types.
//!
//! `docs/output.md` says the same in words. This part is pure, and `cuprobe` reads a probe's output with it.

mod damage;
mod failure;
mod lines;
mod route;
pub mod sameness;
pub mod set_up;
mod values;
mod verdict;

pub use damage::{Pattern, Stage};
pub use failure::{Failure, PAUSE_VARIABLE};
pub use lines::{
    BEGIN_LINE, HEARTBEAT_VARIABLE, Head, MAX_HANGS_VARIABLE, NEEDS_REAL_GPU, NOT_RUN, PROBE_MARK,
    SIMULATED_GPU, blocked_by, blocking_refusal, field, is_banner,
};
pub use route::AlsoDirect;
pub use values::{seconds, seed};
pub use verdict::{Exit, Verdict};

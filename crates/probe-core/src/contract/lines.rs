//! The first words of the lines that any probe may print.

use super::verdict::Verdict;
use std::fmt;

macro_rules! heads {
    ($($(#[$doc:meta])* $name:ident = $word:literal,)*) => {
        /// The first word of a line, which says what the line is. A probe may add lines of its own.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Head {
            $($(#[$doc])* $name,)*
        }

        impl Head {
            /// The head that is written as `word`.
            pub fn named(word: &str) -> Option<Head> {
                match word {
                    $($word => Some(Head::$name),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for Head {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(match self {
                    $(Head::$name => $word,)*
                })
            }
        }
    };
}

heads! {
    /// The probe's name, version and seed. Always first.
    Probe = "PROBE",
    /// The library under test.
    Driver = "DRIVER",
    /// The GPU.
    Device = "DEVICE",
    /// The kernel image that is being loaded.
    Image = "IMAGE",
    /// The result of one case.
    Case = "CASE",
    /// The verdict of what a probe with cases did outside them, such as a port's own experiment.
    OutsideCases = "OUTSIDE_CASES",
    /// A sign of life from a probe that has nothing to say; see [`HEARTBEAT_VARIABLE`].
    Alive = "ALIVE",
    /// Wrong data, in detail.
    Diag = "DIAG",
    /// A wrong value, or a call that did not fail as it must.
    Wrong = "WRONG",
    /// What to try next.
    Hint = "HINT",
    /// Something worth knowing that is not a failure.
    Note = "NOTE",
    /// A call failed, and that ended the experiment or the case.
    CudaError = "CUDA_ERROR",
    /// The file and line of the failure before it.
    Source = "SOURCE",
    /// The line of a script at which a failure showed.
    FailedStep = "FAILED_STEP",
    /// A call failed, and the experiment went on.
    CallError = "CALL_ERROR",
    /// A fault of the probe itself.
    InternalError = "INTERNAL_ERROR",
    /// The worker made no progress within the timeout.
    Hang = "HANG",
    /// The worker outlived SIGKILL.
    Unkillable = "UNKILLABLE",
    /// The worker died.
    Crash = "CRASH",
    /// Under `--trace`: a call is about to be entered.
    Trace = "TRACE",
    /// Under `--trace`: it has returned.
    Return = "RETURN",
    /// The result of the run. Always last but one.
    Verdict = "VERDICT",
    /// OK, FAIL or SKIP. Always last.
    Status = "STATUS",
    /// The probe's command line.
    Command = "COMMAND",
    /// When the run began, and on which kernel.
    System = "SYSTEM",
    /// The GPU's number and PCI address, and how many other GPUs there are.
    Gpu = "GPU",
    /// One thread of a worker that hangs.
    Thread = "THREAD",
    /// The thread, the address and the library of a crash.
    Signal = "SIGNAL",
    /// A line that NVIDIA's kernel modules logged during a run that failed.
    Kernel = "KERNEL",
    /// The worker is being held for `--on-failure`; see [`Failure`](super::Failure).
    OnFailure = "ON_FAILURE",
    /// The route that the probe takes, and what the other one could add; see [`AlsoDirect`](super::AlsoDirect).
    Route = "ROUTE",
    /// How many cases are to get a result. A probe that prints it owes a TOTALS line.
    Plan = "PLAN",
    /// A further failure, which belongs to the next CASE, OUTSIDE_CASES or VERDICT line.
    AlsoFailed = "ALSO_FAILED",
    /// How many CASE, OUTSIDE_CASES and ALSO_FAILED lines were printed, so that a lost one shows.
    Totals = "TOTALS",
    /// The first line of a program that is no probe, and promises to end with a STATUS line.
    Begin = "BEGIN",
}

impl Head {
    /// The head with which a line starts.
    pub(crate) fn of_line(line: &str) -> Option<Head> {
        Head::named(line.split(' ').next()?)
    }

    /// Whether lines of this kind say why a run failed.
    pub fn explains_a_failure(self) -> bool {
        use Head::*;
        matches!(
            self,
            Diag | Wrong
                | Hint
                | CudaError
                | Source
                | FailedStep
                | CallError
                | InternalError
                | Hang
                | Unkillable
                | Crash
                | Thread
                | Signal
                | Kernel
        )
    }
}

/// The mark of a probe: its file holds this promise, by which `cuprobe` knows it without running it. Never change
/// it, or probes that users have built would count as other programs.
pub const PROBE_MARK: &str = "Exit status: 0 OK, 1 FAIL, 125 nothing could be tested, 2 bad usage.";
/// The name of the simulator's device.
pub const SIMULATED_GPU: &str = "Simulated GPU (simulated on a CPU)";
/// The reason for the skip, on the simulator, of a case or a kernel that is marked so.
pub const NEEDS_REAL_GPU: &str = "it needs a real GPU";

/// The whole BEGIN line. Other programs may start a line with that word for their own reasons.
pub const BEGIN_LINE: &str = "BEGIN expect a STATUS line at the end";

/// How the reason starts in the SKIP line of a case that the probe never reached, or could not set up.
pub const NOT_RUN: &str = "not run:";

/// If this variable is set, a probe prints ALIVE at the start, and whenever it has been silent for a second or two.
pub const HEARTBEAT_VARIABLE: &str = "PROBE_HEARTBEAT";

/// If this variable is set to a number, then from that many hangs on, each hang ends its family of cases.
pub const MAX_HANGS_VARIABLE: &str = "PROBE_MAX_HANGS";

/// The value of `key=` among a line's words.
pub fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

/// Whether this is the line with which a probe starts. Another program may print `PROBE` too.
pub fn is_banner(line: &str) -> bool {
    line.starts_with("PROBE ") && field(line, "version").is_some() && field(line, "seed").is_some()
}

/// The reason in the SKIP line of a case whose set-up met a refusal that has failed an earlier case.
pub fn blocked_by(case: &str, refusal: &Verdict) -> String {
    format!("{NOT_RUN} blocked by {case}: {refusal}")
}

/// The refusal in a reason that [`blocked_by`] has written.
pub fn blocking_refusal(reason: &str) -> Option<Verdict> {
    let (_, refusal) = reason.strip_prefix(NOT_RUN)?.strip_prefix(" blocked by ")?.split_once(": ")?;
    Some(refusal.into())
}

//! The command line of `cuprobe bisect`.

use super::placeholder;
use super::verify::Verify;
use crate::cli::seconds::{positive_seconds, seconds};
use crate::error::{Error, Result};
use crate::machine::guest::with_guest_flags;
use argh::FromArgs;
use std::{ffi::OsString, num::NonZeroU16, path::PathBuf, time::Duration};

const DEFAULT_END_RUNS: NonZeroU16 = NonZeroU16::new(60).unwrap();

with_guest_flags! {
    /// Find the first bad or first fixed version for `-- PROBE/CASE` or `-- COMMAND ARGS`, in which {} is the label.
    #[derive(FromArgs)]
    #[argh(subcommand, name = "bisect", help_triggers("-h", "--help"))]
    #[argh(error_code(1, "no first bad or first fixed version can be named"), error_code(2, "bad usage"))]
    #[argh(error_code(3, "--manual waits for an install"), error_code(125, "it cannot test or go on"))]
    pub struct Options {
        /// a file of labels, one a line, oldest first
        #[argh(option)]
        pub versions: Option<PathBuf>,
        /// in place of --versions: OLD..NEW, along the first parents of the git repository here
        #[argh(option)]
        pub commits: Option<String>,
        /// take the file of labels as it is, even if it looks misordered or pasted
        #[argh(switch)]
        pub as_listed: bool,
        /// the file that records the search; the same command resumes it
        #[argh(option)]
        pub state: PathBuf,
        /// a shell command, run on this side, that installs the version {}
        #[argh(option)]
        pub switch: Option<String>,
        /// seconds that the --switch command may take (default 14400)
        #[argh(option, from_str_fn(positive_seconds), default = "Duration::from_secs(14_400)")]
        pub switch_timeout: Duration,
        /// say which version to install, and go on when run again
        #[argh(switch)]
        pub manual: bool,
        /// with --manual: the version that was asked for will not install
        #[argh(switch)]
        pub skip: bool,
        /// count a run as bad only if its signature or a line of its output contains this text
        #[argh(option)]
        pub bad: Option<String>,
        /// clean runs after which an end counts as not failing (default 60)
        #[argh(option, default = "DEFAULT_END_RUNS")]
        pub end_runs: NonZeroU16,
        /// what the DRIVER line must show of a driver version: both, library, kernel or none (default
        /// both with --switch or --manual, else library)
        #[argh(option)]
        pub verify: Option<Verify>,
        /// try the untestable versions again
        #[argh(switch)]
        pub retry_untestable: bool,
        /// seconds that a probe may go without progress, and that any other program may take
        /// (default 60)
        #[argh(option, from_str_fn(positive_seconds))]
        pub timeout: Option<Duration>,
        /// seconds to wait for a guest to come back, or for an earlier --switch command to end (default 600)
        #[argh(option, from_str_fn(seconds), default = "Duration::from_secs(600)")]
        pub wait: Duration,
        /// seconds to watch, after the switch, whether the guest starts to reboot (default 10)
        #[argh(option, from_str_fn(seconds), default = "Duration::from_secs(10)")]
        pub settle: Duration,
    }
}

impl Options {
    pub fn installs(&self) -> bool {
        self.manual || self.switch.is_some()
    }

    pub fn check(&self, command: &[OsString]) -> Result<()> {
        let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|t| t.trim().is_empty());
        let problem = if command.is_empty() {
            "give the command to test after `--`"
        } else if self.manual && self.switch.is_some() {
            "give --switch or --manual, not both"
        } else if self.skip && !self.manual {
            "--skip goes with --manual"
        } else if is_blank(&self.bad) || is_blank(&self.switch) {
            "--bad and --switch cannot be empty"
        } else if !self.installs() && !command.iter().any(|word| placeholder::is_in(word)) {
            "every version would run the same thing: put {} in the command, or give --switch or --manual"
        } else {
            return Ok(());
        };
        Err(Error::usage(problem))
    }
}

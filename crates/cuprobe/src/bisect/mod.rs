//! `cuprobe bisect`: finds the first bad or first fixed version, even if the failure is flaky.

mod answer;
mod history;
mod journal;
mod labels;
mod placeholder;
mod search;
mod session;
mod testbed;
mod verify;

use crate::error::{Error, Exit, Result};
use crate::program::{KNOWN, Program};
use crate::seconds::{self, Seconds, positive_seconds};
use crate::ssh::{self, Address};
use crate::{interruption, text};
use argh::FromArgs;
use journal::Identity;
use session::Session;
use std::{ffi::OsString, num::NonZeroU16, path::PathBuf};
use testbed::Testbed;
use verify::Verify;

const DEFAULT_END_RUNS: NonZeroU16 = NonZeroU16::new(60).unwrap();

/// Find the first bad or first fixed version for `-- COMMAND ARGS`, in which {} is the label.
#[derive(FromArgs)]
#[argh(subcommand, name = "bisect", help_triggers("-h", "--help"))]
#[argh(error_code(1, "no single version can be named"), error_code(2, "bad usage"))]
#[argh(error_code(3, "--manual waits for an install"), error_code(125, "it cannot test or go on"))]
pub struct Options {
    /// a file of labels in order, one a line
    #[argh(option)]
    versions: PathBuf,
    /// the file that records the search; the same command resumes it
    #[argh(option)]
    state: PathBuf,
    /// a shell command, run on this side, that installs the version {}
    #[argh(option)]
    switch: Option<String>,
    /// say which version to install, and go on when run again
    #[argh(switch)]
    manual: bool,
    /// with --manual: the version that was asked for will not install
    #[argh(switch)]
    skip: bool,
    /// count a run as bad only if its signature or a line of its output contains this text
    #[argh(option)]
    bad: Option<String>,
    /// clean runs after which an end counts as not failing (default 60)
    #[argh(option, default = "DEFAULT_END_RUNS")]
    end_runs: NonZeroU16,
    /// what the DRIVER line must show of a driver version: both, library, kernel or none (default
    /// both with --switch or --manual, else library)
    #[argh(option)]
    verify: Option<Verify>,
    /// try the untestable versions again
    #[argh(switch)]
    retry_untestable: bool,
    /// seconds that a probe may go without progress, and that any other program may take
    /// (default 60)
    #[argh(option, from_str_fn(positive_seconds))]
    timeout: Option<Seconds>,
    /// run the command at this ssh destination
    #[argh(option)]
    ssh: Option<String>,
    /// where in the guest to make the private folder (default /tmp)
    #[argh(option)]
    remote_dir: Option<String>,
    /// seconds of silence after which the guest counts as gone (default 30)
    #[argh(option, from_str_fn(positive_seconds), default = "ssh::DEFAULT_SILENCE")]
    guest_timeout: Seconds,
    /// seconds to wait for a guest to come back (default 600)
    #[argh(option, default = "Seconds::new(600)")]
    wait: Seconds,
    /// seconds to watch, after the switch, whether the guest starts to reboot (default 10)
    #[argh(option, default = "Seconds::new(10)")]
    settle: Seconds,
}

impl Options {
    fn installs(&self) -> bool {
        self.manual || self.switch.is_some()
    }

    fn check(&self, command: &[OsString]) -> Result<()> {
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
            // Said now, or it would cost a switch to find out.
            let name = command[0].to_str().filter(|name| KNOWN.contains(name));
            return name.map(Program::named).transpose().map(drop);
        };
        Err(Error::usage(problem))
    }
}

pub fn main(options: &Options, command: &[OsString]) -> Result<Exit> {
    options.check(command)?;
    let (ssh, folder) = (options.ssh.as_deref(), options.remote_dir.as_deref());
    let address = Address::new(ssh, folder, options.guest_timeout)?;
    let timeout = seconds::timeout(options.timeout)?;
    let identity = Identity {
        versions: labels::read(&options.versions)?,
        command: text::quote_all(command),
        bad: options.bad.clone(),
        switch: options.switch.clone(),
        manual: options.manual,
        ssh: options.ssh.clone(),
    };
    let testbed = Testbed::new(address.as_ref(), options);
    let session = Session::open(options, command, timeout, &identity, testbed)?;
    interruption::catch()?;
    session.search()
}

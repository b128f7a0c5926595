//! Runs one program under a deadline, and leaves nothing of it behind.

mod deadline;
mod pipes;

use crate::cli::interruption::{self, TICK};
use crate::error::{Error, Result};
use crate::machine::architecture;
use deadline::Deadline;
pub use deadline::Stopwatch;
use pipes::Pipes;
use probe_core::contract::{Failure, HEARTBEAT_VARIABLE, PAUSE_VARIABLE};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

const TIME_TO_DIE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Errors,
}

/// Takes each line that a program prints.
pub type OnLine<'a> = &'a mut dyn FnMut(&str, Stream);

/// Whether the caller has had this signal ignored, as `nohup` does.
#[allow(unsafe_code)]
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid action. With no new action, the call only fills in the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Sets signal handlers that do nothing. Unlike ignoring a signal, that is not inherited by children.
pub fn prepare() -> io::Result<()> {
    // A caller may have left this ignored, and then no child can be waited for.
    signal_hook::flag::register(signal_hook::consts::SIGCHLD, Arc::default())?;
    // A write past a limit on file size must be an error, like one on a full disk.
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    Ok(())
}

pub fn start_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<thread::JoinHandle<T>> {
    thread::Builder::new().spawn(work).map_err(|error| {
        Error::CannotTest(format!(
            "cannot start a thread: {error}; is there a limit on processes (ulimit -u)?"
        ))
    })
}

/// This program's file, even where /proc is not mounted.
pub fn own_path() -> io::Result<PathBuf> {
    std::env::current_exe()
        .or_else(|_| Path::new(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes())).canonicalize())
}

/// A command whose process dies with this one, even after SIGKILL. Spawn it on the main thread.
#[allow(unsafe_code)]
pub fn tied_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let tie = || {
        // A sandbox may lack this call, and the program should run there all the same.
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        Ok(())
    };
    // SAFETY: between fork and exec, `tie` makes one system call; it neither allocates nor locks.
    unsafe { command.pre_exec(tie) };
    command
}

/// Makes the command's process deaf to Ctrl-C, which a terminal sends to all in the foreground.
#[allow(unsafe_code)]
pub fn ignore_ctrl_c(command: &mut Command) {
    // SAFETY: between fork and exec, this makes one system call; it neither allocates nor locks.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_IGN);
            Ok(())
        })
    };
}

/// Every process that /proc shows, with its folder there.
pub fn all_in_proc() -> Vec<(Pid, PathBuf)> {
    let entries = Path::new("/proc").read_dir().into_iter().flatten().flatten();
    let with_pid =
        |entry: DirEntry| Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, entry.path()));
    entries.filter_map(with_pid).collect()
}

/// Ends a process that shares our process group, and what it started. Those get SIGTERM, which
/// lets `sudo` pass the signal on and `srun` cancel its job.
pub fn kill_with_children(parent: &mut Child) {
    terminate_children(Pid::from_child(parent));
    let _ = parent.kill();
    let _ = parent.wait();
}

fn terminate_children(parent: Pid) {
    for pid in descendants(parent) {
        let _ = kill_process(pid, Signal::TERM);
    }
}

/// Each comes before its parent.
pub fn descendants(parent: Pid) -> Vec<Pid> {
    let parent_line = format!("\nPPid:\t{}\n", parent.as_raw_nonzero());
    let mut found = Vec::new();
    for (pid, folder) in all_in_proc() {
        if fs::read_to_string(folder.join("status")).is_ok_and(|status| status.contains(&parent_line)) {
            found.extend(descendants(pid));
            found.push(pid);
        }
    }
    found
}

/// What becomes of the processes that a command has started, if the command has to be stopped.
#[derive(PartialEq)]
pub enum Children {
    AreStopped,
    /// As for an installer, which must not be left half done.
    GoOn,
}

/// Runs a command that shares our terminal, and passes an interruption on to it. Gives `None` if it had
/// to be stopped at the deadline.
pub fn wait_for(command: &mut Command, deadline: Duration, children: Children) -> Result<Option<ExitStatus>> {
    let mut child = command.spawn()?;
    let pid = Pid::from_child(&child);
    let (exited, exit) = mpsc::channel();
    start_thread(move || exited.send(child.wait()))?;
    let mut stopwatch = Stopwatch::start();
    while interruption::check().is_ok() && !stopwatch.has_passed(deadline) {
        if let Ok(status) = exit.recv_timeout(TICK) {
            return Ok(Some(status?));
        }
    }
    if children == Children::AreStopped {
        terminate_children(pid);
    }
    let _ = kill_process(pid, Signal::TERM);
    let _ = exit.recv_timeout(TIME_TO_DIE);
    interruption::check().map(|()| None)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(String, String)>,
    /// How long a probe may be silent, and how long any other program may run.
    pub deadline: Duration,
    /// Whether the probe is to print ON_FAILURE at each failure, and wait for a line of input.
    pub pauses_on_failure: bool,
}

impl Job {
    pub fn is_paused_after(&self, line: &str, stream: Stream) -> bool {
        self.pauses_on_failure && stream == Stream::Output && Failure::from_line(line).is_some()
    }

    pub fn new(
        program: impl Into<OsString>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
        deadline: Duration,
    ) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            env: Vec::new(),
            deadline,
            pauses_on_failure: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// It timed out and then survived SIGKILL.
    Unkillable,
    NotFound,
    NotStarted(String),
    GuestLost(String),
    /// The connection failed, and nothing shows that the program took the guest down.
    LinkLost(String),
    /// cuprobe got Ctrl-C or SIGTERM while the program ran.
    Interrupted,
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(out, "exited with {code}"),
            Self::Signalled(signal) => write!(out, "died of signal {signal}"),
            Self::TimedOut | Self::Unkillable => out.write_str("did not end in time"),
            Self::NotFound => out.write_str("was not found"),
            Self::NotStarted(why) => write!(out, "could not be started: {why}"),
            Self::GuestLost(how) => write!(out, "was lost with the guest: {how}"),
            Self::LinkLost(how) => write!(out, "was cut off: {how}"),
            Self::Interrupted => out.write_str("was interrupted"),
        }
    }
}

pub fn execute(job: &Job, on_line: OnLine) -> Result<Ending> {
    interruption::check()?;
    let is_a_path = job.program.as_bytes().contains(&b'/');
    if let Some(obstacle) = architecture::obstacle_in_program(job.program.as_ref()).filter(|_| is_a_path) {
        return Ok(Ending::NotStarted(obstacle));
    }
    let mut command = tied_command(&job.program);
    command.args(&job.args).envs(job.env.iter().cloned()).env(HEARTBEAT_VARIABLE, "1");
    if job.pauses_on_failure {
        command.env(PAUSE_VARIABLE, "1");
    }
    // A closed pipe stands in for /dev/null, which a bare root lacks.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (exit_notice, exit_notifier) = io::pipe()?;
    let mut child = match command.process_group(0).spawn() {
        Ok(child) => child,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Ending::NotFound),
        Err(error) => return Ok(Ending::NotStarted(error.to_string())),
    };
    let group = Group(Pid::from_child(&child));
    let input = child.stdin.take().filter(|_| job.pauses_on_failure);
    let on_line = &mut |line: &str, stream| {
        on_line(line, stream);
        if let Some(mut input) = input.as_ref().filter(|_| job.is_paused_after(line, stream)) {
            let _ = input.write_all(b"\n");
        }
    };
    let mut pipes = Pipes::new(&mut child, exit_notice);
    let waiter = start_thread(move || {
        let _closed_on_exit = exit_notifier;
        child.wait()
    })?;

    let mut deadline = Deadline::new(job.deadline);
    let mut since_kill: Option<Stopwatch> = None;
    while !pipes.has_exited() {
        pipes.read(&mut |line, stream| deadline.hear(line, stream, on_line))?;
        interruption::check()?;
        if pipes.has_exited() {
            break;
        } else if since_kill.as_mut().is_some_and(|stopwatch| stopwatch.has_passed(TIME_TO_DIE)) {
            return Ok(Ending::Unkillable);
        } else if since_kill.is_none() && deadline.has_passed() {
            group.kill();
            since_kill = Some(Stopwatch::start());
        }
    }
    pipes.drain(&mut |line, stream| deadline.hear(line, stream, on_line))?;
    let status = waiter.join().map_err(|_| io::Error::other("lost the child"))??;
    Ok(match (status.code(), since_kill) {
        (Some(code), _) => Ending::Exited(code),
        (None, Some(_)) => Ending::TimedOut,
        (None, None) => Ending::Signalled(status.signal().unwrap_or(0)),
    })
}

/// The program and whatever it started.
struct Group(Pid);

impl Group {
    fn kill(&self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

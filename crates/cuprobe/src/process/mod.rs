//! Runs one program under a deadline, and leaves nothing of it behind.

mod pipes;

use crate::error::Result;
use crate::interruption::{self, TICK};
use pipes::Pipes;
use probe_core::contract::is_banner;
use rustix::process::{Pid, Signal, kill_process, kill_process_group, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

const TIME_TO_DIE: Duration = Duration::from_secs(2);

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

/// Runs a command that shares our terminal, and passes an interruption on to it.
pub fn wait_for(command: &mut Command) -> Result<ExitStatus> {
    let mut child = command.spawn()?;
    let pid = Pid::from_child(&child);
    let (exited, exit) = mpsc::channel();
    thread::spawn(move || exited.send(child.wait()));
    loop {
        if let Ok(status) = exit.recv_timeout(TICK) {
            return Ok(status?);
        }
        if let Err(interrupted) = interruption::check() {
            let _ = kill_process(pid, Signal::TERM);
            let _ = exit.recv_timeout(TIME_TO_DIE);
            return Err(interrupted);
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub env: Vec<(String, String)>,
    /// Suspended from a probe's PROBE line to its STATUS line, since a probe times itself.
    pub deadline: Duration,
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
}

pub fn execute(job: &Job, on_line: &mut dyn FnMut(&str)) -> Result<Ending> {
    interruption::check()?;
    let mut command = tied_command(&job.program);
    command.args(&job.args).envs(job.env.iter().cloned());
    // A closed pipe stands in for /dev/null, which a bare root lacks.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (exit_notice, exit_notifier) = io::pipe()?;
    let mut child = match command.process_group(0).spawn() {
        Ok(child) => child,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Ending::NotFound),
        Err(error) => return Ok(Ending::NotStarted(error.to_string())),
    };
    let group = Group(Pid::from_child(&child));
    let mut pipes = Pipes::new(&mut child, exit_notice);
    let waiter = thread::spawn(move || {
        let _closed_on_exit = exit_notifier;
        child.wait()
    });

    let mut clock = Some(Instant::now());
    let mut killed_at: Option<Instant> = None;
    while !pipes.has_exited() {
        pipes.read(&mut |line| {
            if is_banner(line) {
                clock = None;
            } else if clock.is_none() && line.starts_with("STATUS ") {
                clock = Some(Instant::now());
            }
            on_line(line);
        })?;
        interruption::check()?;
        match killed_at {
            _ if pipes.has_exited() => {}
            Some(time) if time.elapsed() > TIME_TO_DIE => return Ok(Ending::Unkillable),
            None if clock.is_some_and(|start| start.elapsed() > job.deadline) => {
                group.kill();
                killed_at = Some(Instant::now());
            }
            _ => {}
        }
    }
    pipes.drain(on_line)?;
    let status = waiter.join().map_err(|_| io::Error::other("lost the child"))??;
    Ok(match (status.code(), killed_at) {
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

//! Runs one program under a deadline, in bounded memory, and leaves nothing of it behind.

use crate::error::{Error, Result};
use crate::judge;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// How often a wait looks for an interruption. Output and exits end the wait at once.
pub const TICK: Duration = Duration::from_millis(100);
const LONGEST_LINE: usize = 4096;
/// How much of a longer line comes from its end, where a STATUS may follow junk.
const KEPT_LINE_END: usize = 256;
const TIME_TO_DIE: Duration = Duration::from_secs(2);
/// More than a pipe holds, so whatever comes later is not from the program that has exited.
const MOST_BYTES_AFTER_EXIT: usize = 4 << 20;

static INTERRUPTION: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From here on, Ctrl-C and SIGTERM make waits return [`Error::Interrupted`].
pub fn catch_interruptions() -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, INTERRUPTION.clone(), signal as usize)?;
    }
    Ok(())
}

pub fn interrupt() {
    INTERRUPTION.store(SIGTERM as usize, Ordering::SeqCst);
}

pub fn check_interruption() -> Result<()> {
    match INTERRUPTION.load(Ordering::SeqCst) {
        0 => Ok(()),
        _ => Err(Error::Interrupted),
    }
}

/// Dies of the signal that was caught, so that a calling shell loop stops too.
pub fn die_if_interrupted() {
    if let signal @ 1.. = INTERRUPTION.load(Ordering::SeqCst) {
        let _ = signal_hook::low_level::emulate_default_handler(signal as i32);
    }
}

pub fn pause(length: Duration) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < length {
        thread::sleep(TICK.min(length));
        check_interruption()?;
    }
    Ok(())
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
        if let Err(interrupted) = check_interruption() {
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
    check_interruption()?;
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
    let mut pipes = Pipes::default();
    pipes.0.extend(child.stdout.take().map(Pipe::new));
    pipes.0.extend(child.stderr.take().map(Pipe::new));
    pipes.0.push(Pipe { is_exit_notice: true, ..Pipe::new(exit_notice) });
    let waiter = thread::spawn(move || {
        let _closed_on_exit = exit_notifier;
        child.wait()
    });

    let mut clock = Some(Instant::now());
    let mut killed_at: Option<Instant> = None;
    while !pipes.has_exited() {
        pipes.read(&mut |line| {
            if judge::is_probe_banner(line) {
                clock = None;
            } else if clock.is_none() && line.starts_with("STATUS ") {
                clock = Some(Instant::now());
            }
            on_line(line);
        })?;
        check_interruption()?;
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

struct Pipe {
    file: File,
    line: Vec<u8>,
    is_exit_notice: bool,
}

impl Pipe {
    fn new(end: impl Into<OwnedFd>) -> Self {
        Self { file: File::from(end.into()), line: Vec::new(), is_exit_notice: false }
    }

    fn feed(&mut self, bytes: &[u8], on_line: &mut dyn FnMut(&str)) {
        let ends_a_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(ends_a_line) {
            self.line.extend(piece);
            if self.line.len() > LONGEST_LINE {
                self.line.drain(LONGEST_LINE - KEPT_LINE_END..self.line.len() - KEPT_LINE_END);
            }
            if piece.last().is_some_and(ends_a_line) {
                self.flush(on_line);
            }
        }
    }

    fn flush(&mut self, on_line: &mut dyn FnMut(&str)) {
        let line = self.line.trim_ascii_end();
        if !line.is_empty() {
            on_line(&String::from_utf8_lossy(line));
        }
        self.line.clear();
    }
}

/// The pipes that are still open.
#[derive(Default)]
struct Pipes(Vec<Pipe>);

impl Pipes {
    fn has_exited(&self) -> bool {
        !self.0.iter().any(|pipe| pipe.is_exit_notice)
    }

    /// Waits a tick at most. Returns the bytes read, or `None` if nothing happened.
    fn read(&mut self, on_line: &mut dyn FnMut(&str)) -> io::Result<Option<usize>> {
        let watch = |pipe| PollFd::new(pipe, PollFlags::IN);
        let mut watched: Vec<_> = self.0.iter().map(|pipe| watch(&pipe.file)).collect();
        match poll(&mut watched, Timespec::try_from(TICK).ok().as_ref()) {
            Ok(0) => return Ok(None),
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let ready: Vec<_> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
        let mut ready = ready.into_iter();
        let (mut buffer, mut total) = ([0; 1 << 16], 0);
        self.0.retain_mut(|pipe| {
            if ready.next() != Some(true) {
                return true;
            }
            let count = pipe.file.read(&mut buffer).unwrap_or(0);
            total += count;
            match count {
                0 => pipe.flush(on_line),
                _ => pipe.feed(&buffer[..count], on_line),
            }
            count > 0
        });
        Ok(Some(total))
    }

    /// Reads what the program left, without waiting for a descendant that keeps a pipe open.
    fn drain(mut self, on_line: &mut dyn FnMut(&str)) -> io::Result<()> {
        let mut allowance = MOST_BYTES_AFTER_EXIT;
        while !self.0.is_empty() && allowance > 0 {
            // A trickle is charged as full reads, or it could hold us here for ever.
            let Some(count) = self.read(on_line)? else {
                break;
            };
            allowance = allowance.saturating_sub(count.max(1 << 16));
        }
        self.0.iter_mut().for_each(|pipe| pipe.flush(on_line));
        Ok(())
    }
}

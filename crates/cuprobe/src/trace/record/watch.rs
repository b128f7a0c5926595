//! Waiting for the traced program, and ending it when it must be ended.

use super::ahead::Ahead;
use super::{Company, Stage};
use crate::cli::interruption;
use crate::machine::process::{self, Stopwatch};
use recording::file::Trace;
use recording::file::header::{Fate, at};
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, test_kill_process, wait,
};
use rustix::time::{ClockId, clock_gettime};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command};
use std::time::Duration;

const STEP: Duration = Duration::from_millis(10);
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
const WORTH_A_NOTICE: Duration = Duration::from_secs(10);
/// A program that has been told to end, and stays in one call for this long, cannot obey.
const STUCK: Duration = Duration::from_secs(2);

/// In nanoseconds, on the clock of the calls.
pub fn now() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default().as_nanos() as u64
}

/// Sleeps for a step, and changes the pulse, from which the recorder sees that a call has stalled.
fn pause(trace: &File) {
    std::thread::sleep(STEP);
    let _ = trace.write_all_at(&((now() / 1000) as u32).to_le_bytes(), at::PULSE as u64);
}

/// The call that has been in flight for longest in a living process, and for how long.
fn oldest_in_flight(trace: &File) -> Option<(String, Duration)> {
    let latest: BTreeMap<_, _> =
        Trace::open_latest(trace).ok()?.map(|call| (call.thread.number, call)).collect();
    let is_alive = |pid| Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid).is_ok());
    let in_flight = latest.values().filter(|call| call.returned.is_none() && is_alive(call.thread.pid));
    let oldest = in_flight.min_by_key(|call| call.start)?;
    Some((oldest.symbol.name.clone(), Duration::from_nanos(now().saturating_sub(oldest.start))))
}

/// The program and all that it starts.
pub struct Family {
    pub program: Pid,
    /// Children that cuprobe had before, as from a shell's `exec`.
    strangers: Vec<Pid>,
    /// Of the program itself.
    pub fate: Option<Fate>,
}

impl Family {
    pub fn start(
        word: &OsStr,
        args: &[OsString],
        stage: &Stage,
        spawn: &mut dyn FnMut(&mut Command) -> io::Result<Child>,
    ) -> io::Result<Family> {
        // With this, a process whose parent has died can still be found and ended. A sandbox may lack the call.
        let _ = set_child_subreaper(Some(getpid()));
        let strangers = process::descendants(getpid());
        let child = spawn(process::tied_command(word).args(args).envs(stage.variables.iter().cloned()))?;
        Ok(Family { program: Pid::from_child(&child), strangers, fate: None })
    }

    pub fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == self.program {
                let signal = status.terminating_signal().map(|signal| Fate::Signalled(signal as u32));
                self.fate = signal.or(status.exit_status().map(|code| Fate::Exited(code as u32)));
            }
        }
    }

    pub fn members(&self) -> Vec<Pid> {
        let mut members = process::descendants(getpid());
        members.retain(|pid| !self.strangers.contains(pid));
        // Without /proc, the list is empty.
        if members.is_empty() && self.fate.is_none() {
            members.push(self.program);
        }
        members
    }

    pub fn signal(&self, signal: Signal) {
        for pid in self.members() {
            let _ = kill_process(pid, signal);
        }
    }

    /// Gives what became of the program.
    pub fn watch(
        &mut self,
        trace: &File,
        mut ahead: Ahead,
        timeout: Option<Duration>,
        company: &mut dyn Company,
    ) -> Fate {
        let mut since_start = Stopwatch::start();
        let mut since_look = Stopwatch::start();
        let mut noticed = Vec::new();
        let (fate, signal) = loop {
            self.reap();
            match company.next_signal().and_then(Signal::from_named_raw) {
                Some(signal) if interruption::is_for_the_program(signal.as_raw()) && self.fate.is_none() => {
                    let _ = kill_process(self.program, signal);
                }
                Some(signal) => break (Fate::Interrupted, signal),
                None => {}
            }
            if let Some(fate) = self.fate {
                return fate;
            }
            if timeout.is_some_and(|timeout| since_start.has_passed(timeout)) {
                break (Fate::TimedOut, Signal::TERM);
            }
            if since_look.has_passed(BETWEEN_LOOKS) {
                since_look = Stopwatch::start();
                if let Some((call, time)) = oldest_in_flight(trace)
                    && time > WORTH_A_NOTICE
                    && !noticed.contains(&call)
                {
                    let seconds = time.as_secs();
                    company.notice(&format!("{call} has not returned for {seconds} s; Ctrl-C ends the program and gives the answer"));
                    noticed.push(call);
                }
            }
            // The disk may be full, or its file system may lack the call. The recorder finds out for itself.
            let _ = ahead.keep_up(trace);
            pause(trace);
        };
        // Ctrl-C has reached the program already, and a second one would cut its clean-up short.
        let is_on_a_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
        if signal != Signal::INT || !is_on_a_terminal {
            self.signal(signal);
        }
        self.see_out(trace, fate, company);
        fate
    }

    /// After an interruption the program may take its time, as to save a checkpoint.
    fn see_out(&mut self, trace: &File, fate: Fate, company: &mut dyn Company) {
        let mut since_signal = Stopwatch::start();
        loop {
            for _ in 0..10 {
                pause(trace);
            }
            self.reap();
            let in_flight = oldest_in_flight(trace);
            let may_leave_the_rest = fate == Fate::Interrupted && self.fate.is_some() && in_flight.is_none();
            if may_leave_the_rest || self.members().is_empty() {
                return;
            }
            let is_told_again = company.next_signal().is_some() && since_signal.has_passed(BETWEEN_LOOKS);
            let is_stuck = fate == Fate::TimedOut || in_flight.is_some_and(|(_, time)| time > STUCK);
            if is_told_again || (since_signal.has_passed(STUCK) && is_stuck) {
                return self.signal(Signal::KILL);
            }
        }
    }
}

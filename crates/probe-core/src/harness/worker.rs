//! The parent's side of one worker: forwards what it says, and turns a hang or a crash into a verdict.

use super::death::{describe_signal, explain_crash, explain_death};
use super::flags::Flags;
use super::hook::Hook;
use super::in_flight::{NO_CALL, Thread};
use super::link::{connect, tell_parent};
use super::message::Message;
use super::process::{self, has_ended, try_wait};
use super::reporter::CallReporter;
use super::shared::shared;
use super::stdio::{drain_terminal, print_line, read_ends_line, readable, write_all};
use super::tally::Tally;
use super::{heartbeat, kernel_log, signals, threads};
use crate::contract::{Failure, Head, Verdict};
use crate::driver::Watcher;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(20);
/// The most that one turn of a watching loop counts towards the timeout. If a turn took longer, the watcher
/// itself was stopped, suspended or blocked on output, which is not the driver's fault.
pub(crate) const LONGEST_TICK: Duration = Duration::from_millis(200);
/// After reading messages, the parent lets more pile up for this long. Waking it for each one would slow a
/// busy worker.
const BATCHING: Duration = Duration::from_micros(500);

pub(super) struct Worker {
    pid: i32,
    messages: Option<UnixStream>,
    /// Whatever the driver itself prints. It goes to standard error, where it cannot pose as a verdict.
    noise: Option<UnixStream>,
    partial_message: Vec<u8>,
    wants_input: bool,
    /// Whether to keep its lines from the user.
    is_quiet: bool,
    hook: Option<Hook>,
    /// The latest process whose crash has been looked at: the worker, or a peer.
    crashed: Option<i32>,
}

impl Worker {
    pub fn start(flags: &Flags, is_quiet: bool, work: &dyn Fn(&Flags)) -> io::Result<Worker> {
        let (messages, their_messages) = UnixStream::pair()?;
        let (noise, their_noise) = UnixStream::pair()?;
        // It is the worker's standard input too, which must read as empty.
        _ = noise.shutdown(std::net::Shutdown::Write);
        shared().calls.forget(None);
        shared().crash.clear();
        shared().resting.store(0, Relaxed);
        let pid = process::fork_worker(their_messages.as_raw_fd(), their_noise.as_raw_fd(), || {
            signals::watch_for_crashes();
            if flags.hook.is_some() {
                process::allow_debuggers();
            }
            connect(their_messages);
            work(flags);
            tell_parent(Message::Finished);
            CallReporter { trace: flags.trace }.enter("exit", "");
        })?;
        Ok(Worker {
            pid,
            messages: Some(messages),
            noise: Some(noise),
            partial_message: Vec::new(),
            wants_input: false,
            is_quiet,
            hook: flags.hook.clone(),
            crashed: None,
        })
    }

    /// Forwards until the worker ends or hangs. Says whether it is gone.
    pub fn watch(mut self, flags: &Flags, tally: &mut Tally) -> bool {
        tally.begin_worker();
        let mut stalled = Duration::ZERO;
        let mut is_stopped = false;
        let mut progress = 0;
        let mut last_tick = Instant::now();
        while stalled < flags.timeout {
            heartbeat::beat_if_due();
            // Once the sockets have closed, the exit is near.
            let heard = self.forward(if self.messages.is_some() { TICK } else { TICK / 20 }, tally);
            if heard && !flags.trace {
                std::thread::sleep(BATCHING);
            }
            self.look_at_crash(tally);
            match try_wait(self.pid) {
                Some(status) if has_ended(&status) => {
                    self.note_end(status, tally);
                    return true;
                }
                Some(status) => is_stopped = status.stopped_signal().is_some(),
                None => {}
            }
            let tick = std::mem::replace(&mut last_tick, Instant::now()).elapsed().min(LONGEST_TICK);
            let latest = shared().calls.progress.load(Relaxed);
            if heard || latest != progress || self.is_paused(is_stopped) {
                stalled = Duration::ZERO;
            } else {
                stalled += tick;
            }
            progress = latest;
        }
        self.end_stall(flags.timeout, tally)
    }

    /// Whether the worker stands still on purpose, so that the time does not count towards a hang.
    fn is_paused(&self, is_stopped: bool) -> bool {
        if self.has_crashed() {
            return false;
        }
        // State `t`: a debugger or checkpointer has stopped it, of which waitpid says nothing.
        is_stopped || shared().resting.load(Relaxed) != 0 || Thread::main_of(self.pid).state() == "t"
    }

    /// Whether the worker itself has crashed, and so has been looked at and killed.
    fn has_crashed(&self) -> bool {
        self.crashed == Some(self.pid)
    }

    /// A process that crashes stops itself, so that it can be looked at before it is killed.
    fn look_at_crash(&mut self, tally: &mut Tally) {
        let Some(crash) = shared().crash.get() else { return };
        let pid = crash.thread.process;
        if self.crashed == Some(pid) || !self.owns(pid) {
            return;
        }
        self.crashed = Some(pid);
        self.forward_rest(tally);
        self.show(&describe_signal(&crash), tally);
        let (_, verdict) = explain_crash(pid, Some(crash.signal), None);
        self.at_failure(Some(pid), &verdict, tally);
        process::kill(pid);
    }

    /// Whether `pid` is this worker or one of its peers. A driver's stray write can put any number into the
    /// shared memory, so a pid from there must pass this before it is killed or given to the hook.
    fn owns(&self, pid: i32) -> bool {
        pid == self.pid || process::is_in_group_of(self.pid, pid)
    }

    fn note_end(&mut self, status: ExitStatus, tally: &mut Tally) {
        process::kill_leftovers();
        self.forward_rest(tally);
        if status.success() && tally.worker_finished && shared().crash.of(self.pid).is_none() {
            return;
        }
        let (line, verdict) = explain_death(self.pid, status);
        self.show(&line, tally);
        if !self.has_crashed() {
            self.at_failure(None, &verdict, tally);
        }
        self.cut_short(verdict, tally);
    }

    /// The timeout has passed: the worker hangs, or it has crashed and does not die. Says whether it is gone.
    fn end_stall(mut self, timeout: Duration, tally: &mut Tally) -> bool {
        let (call, thread) = match shared().calls.in_flight().into_iter().next() {
            Some(oldest) => (oldest.call, oldest.thread),
            None => (NO_CALL.into(), Thread::main_of(self.pid)),
        };
        let describe_thread =
            || format!("pid={} state={} wchan={}", thread.process, thread.state(), thread.wait_channel());
        let verdict = if self.has_crashed() {
            let (line, crash) = explain_death(self.pid, ExitStatus::from_raw(libc::SIGKILL));
            self.show(&line, tally);
            crash
        } else {
            let milliseconds = timeout.as_millis() as u64;
            let line = format!("{} call={call} timeout_ms={milliseconds} {}", Head::Hang, describe_thread());
            self.show(&line, tally);
            let hang = Verdict::Hang { call };
            let stuck = if self.owns(thread.process) { thread.process } else { self.pid };
            self.at_failure(Some(stuck), &hang, tally);
            hang
        };
        process::kill_worker();
        // The worker may have woken up during the hook and ended its case. That case must still get the
        // blame, so its later messages are dropped.
        self.messages = None;
        self.forward_rest(tally);
        self.cut_short(verdict, tally);
        if process::reap_killed(self.pid) {
            return true;
        }
        print_line(&format!("{} {}", Head::Unkillable, describe_thread()));
        print_line(&format!(
            "{} the worker outlived SIGKILL, so it is stuck in the kernel; see dmesg, and expect to need a reboot",
            Head::Hint
        ));
        false
    }

    /// Prints the evidence that needs a live process, then runs the hook.
    fn at_failure(&self, worker: Option<i32>, verdict: &Verdict, tally: &mut Tally) {
        if matches!(verdict, Verdict::Hang { .. }) {
            for line in threads::describe_all(self.pid, &shared().calls.in_flight()) {
                self.show(&line, tally);
            }
        }
        if !self.is_quiet {
            kernel_log::print_news();
        }
        if let Some(hook) = &self.hook {
            hook.at_failure(&Failure { worker, case: tally.case(), verdict: verdict.clone() });
        }
    }

    fn cut_short(&self, verdict: Verdict, tally: &mut Tally) {
        for line in tally.cut_short(verdict) {
            self.show(&line, tally);
        }
    }

    /// Prints a line. Of a quiet worker's lines, only `--trace` and internal errors are printed.
    fn show(&self, line: &str, tally: &mut Tally) {
        if !self.is_quiet {
            return print_line(line);
        }
        match Head::of_line(line) {
            Some(Head::Trace | Head::Return | Head::InternalError) => print_line(line),
            Some(head) if head.explains_a_failure() => tally.keep_explanation(line),
            _ => {}
        }
    }

    /// Passes on what is waiting, or arrives within `limit`. Says whether any message came.
    fn forward(&mut self, limit: Duration, tally: &mut Tally) -> bool {
        let fd = |socket: &Option<UnixStream>| socket.as_ref().map(AsRawFd::as_raw_fd);
        let [has_messages, has_noise, has_input] =
            readable([fd(&self.messages), fd(&self.noise), self.wants_input.then_some(0)], limit);
        if has_noise {
            let noise = receive(&mut self.noise);
            if !self.is_quiet {
                _ = write_all(2, &noise);
            }
        }
        if has_input && read_ends_line() {
            self.wants_input = false;
            shared().lines.fetch_add(1, Relaxed);
        }
        if has_messages {
            self.partial_message.extend(receive(&mut self.messages));
            let whole =
                self.partial_message.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let lines: Vec<u8> = self.partial_message.drain(..whole).collect();
            for message in String::from_utf8_lossy(&lines).lines().filter_map(Message::decode) {
                self.act_on(message, tally);
            }
        }
        has_messages
    }

    fn act_on(&mut self, message: Message, tally: &mut Tally) {
        let is_awaited = message.is_awaited();
        if let Some(verdict) = message.failure() {
            self.at_failure(Some(self.pid), verdict, tally);
        }
        match (&message, &self.hook) {
            // The hook's pauses need all of the input, so the worker goes on as if it had got its line.
            (Message::WantsInput, Some(Hook::Pause)) => _ = shared().lines.fetch_add(1, Relaxed),
            (Message::WantsInput, _) => self.wants_input = true,
            _ => {}
        }
        for line in tally.apply(message) {
            self.show(&line, tally);
        }
        if is_awaited && let Some(worker) = &mut self.messages {
            drain_terminal();
            _ = worker.write(&[0]);
        }
    }

    fn forward_rest(&mut self, tally: &mut Tally) {
        while self.forward(Duration::ZERO, tally) {}
    }
}

/// Reads once, and closes the socket at its end.
fn receive(socket: &mut Option<UnixStream>) -> Vec<u8> {
    let mut bytes = vec![0; 1 << 18];
    let count = socket.as_mut().and_then(|socket| socket.read(&mut bytes).ok()).unwrap_or(0);
    if count == 0 {
        *socket = None;
    }
    bytes.truncate(count);
    bytes
}

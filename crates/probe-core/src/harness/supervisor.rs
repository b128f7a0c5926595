//! The parent: runs workers until every case has a result, and turns a hang or a crash into one.

use super::board::{InFlight, NO_CALL, board};
use super::process::{self, give_up, has_ended, signal_name, try_wait};
use super::stdio::{print_line, read_ends_line, readable, write_all};
use super::tally::Tally;
use super::worker::{Link, link, send};
use super::{Ending, Event, Failure, Flags, Publisher};
use crate::driver::Watcher;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(20);
/// A tick that took longer was spent stopped, suspended or blocked on output. Only this much counts.
pub(crate) const LONGEST_TICK: Duration = Duration::from_millis(200);
/// After some lines, the next gather for this long. Waking the parent for each would slow a busy worker.
const GATHERING: Duration = Duration::from_micros(500);
/// How long a killed worker gets to go away.
const DYING: Duration = Duration::from_millis(1500);

/// What a worker does, given flags whose cases are those still to run.
pub type Work<'a> = &'a dyn Fn(&Flags);

/// Runs `work` under supervision and prints the verdict.
pub fn supervise(mut flags: Flags, work: Work) -> ExitCode {
    process::prepare();
    let mut tally = Tally::new(&flags.cases);
    if !flags.fork {
        *link() = Some(Link::InProcess(tally));
        work(&flags);
        let Some(Link::InProcess(tally)) = link().take() else { unreachable!("set above") };
        return tally.conclude();
    }
    loop {
        let is_gone = Worker::start(&flags, work).watch(&flags, &mut tally);
        // More workers that cannot be killed would only harm the guest further.
        let may_go_on = is_gone && (!flags.fail_fast || tally.failures.is_empty());
        if !(may_go_on && tally.spoiled && (1..flags.cases.len()).contains(&tally.pending.len())) {
            return tally.conclude();
        }
        flags.cases = tally.pending.clone();
        (tally.spoiled, tally.finished) = (false, false);
        board().clear();
    }
}

struct Worker {
    pid: i32,
    events: Option<UnixStream>,
    /// Whatever the driver itself prints. It goes to standard error, where it cannot pose as a verdict.
    noise: Option<UnixStream>,
    partial_event: Vec<u8>,
    wants_input: bool,
}

impl Worker {
    fn start(flags: &Flags, work: Work) -> Worker {
        let pair = || UnixStream::pair().unwrap_or_else(|error| give_up("cannot make a socket pair", &error));
        let ((events, their_events), (noise, their_noise)) = (pair(), pair());
        // It is the worker's standard input too, which must read as empty.
        _ = noise.shutdown(std::net::Shutdown::Write);
        let pid = process::fork_worker(their_events.as_raw_fd(), their_noise.as_raw_fd(), || {
            *link() = Some(Link::Parent(their_events));
            work(flags);
            send(Event::Finished);
            Publisher { trace: flags.trace }.enter("exit");
        });
        Worker {
            pid,
            events: Some(events),
            noise: Some(noise),
            partial_event: Vec::new(),
            wants_input: false,
        }
    }

    /// Relays until the worker ends or hangs. Says whether it is gone.
    fn watch(mut self, &Flags { timeout, trace, .. }: &Flags, tally: &mut Tally) -> bool {
        let (mut stalled, mut stopped, mut progress, mut last_tick) =
            (Duration::ZERO, false, 0, Instant::now());
        while stalled < timeout {
            // Once the sockets have closed, the exit is near.
            let heard = self.relay(if self.events.is_some() { TICK } else { TICK / 20 }, tally);
            if heard && !trace {
                std::thread::sleep(GATHERING);
            }
            match try_wait(self.pid) {
                Some(status) if has_ended(&status) => {
                    process::kill_leftovers();
                    self.relay_rest(tally);
                    if !(status.success() && tally.finished) {
                        cut_short(tally, describe_crash(self.pid, status));
                    }
                    return true;
                }
                Some(status) => stopped = status.stopped_signal().is_some(),
                None => {}
            }
            let tick = std::mem::replace(&mut last_tick, Instant::now()).elapsed().min(LONGEST_TICK);
            let latest = board().progress.load(Relaxed);
            let moved = std::mem::replace(&mut progress, latest) != latest;
            // A debugger or checkpointer stops the worker without our being told.
            let excused = heard
                || moved
                || stopped
                || board().resting.load(Relaxed) != 0
                || thread_state(self.pid, self.pid).0 == "t";
            stalled = if excused { Duration::ZERO } else { stalled + tick };
        }
        self.end_hang(timeout, tally)
    }

    fn end_hang(mut self, timeout: Duration, tally: &mut Tally) -> bool {
        let idle = InFlight { call: NO_CALL.into(), process: self.pid, thread: self.pid };
        let InFlight { call, process, thread } = board().in_flight().into_iter().next().unwrap_or(idle);
        let (state, wchan) = thread_state(process, thread);
        process::kill_worker();
        self.relay_rest(tally);
        let line = format!(
            "HANG call={call} timeout_ms={} pid={process} state={state} wchan={wchan}",
            timeout.as_millis() as u64
        );
        cut_short(tally, (line, Failure::hang(&call)));
        let deadline = Instant::now() + DYING;
        while !try_wait(self.pid).is_some_and(|status| has_ended(&status)) {
            if Instant::now() > deadline {
                let (state, wchan) = thread_state(process, thread);
                print_line(&format!("UNKILLABLE pid={process} state={state} wchan={wchan}"));
                print_line(
                    "HINT the worker outlived SIGKILL, so it is stuck in the kernel; see dmesg, and expect to need a reboot",
                );
                return false;
            }
            std::thread::sleep(TICK / 4);
        }
        true
    }

    /// Passes on what is waiting, or arrives within `limit`. Says whether any event came.
    fn relay(&mut self, limit: Duration, tally: &mut Tally) -> bool {
        let fd = |socket: &Option<UnixStream>| socket.as_ref().map(AsRawFd::as_raw_fd);
        let [events, noise, input] =
            readable([fd(&self.events), fd(&self.noise), self.wants_input.then_some(0)], limit);
        if noise {
            _ = write_all(2, &receive(&mut self.noise));
        }
        if input && read_ends_line() {
            self.wants_input = false;
            board().lines.fetch_add(1, Relaxed);
        }
        if events {
            self.partial_event.extend(receive(&mut self.events));
            let whole = self.partial_event.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
            let lines: Vec<u8> = self.partial_event.drain(..whole).collect();
            for event in String::from_utf8_lossy(&lines).lines().filter_map(Event::decode) {
                let is_awaited = matches!(event, Event::UrgentLine(_));
                self.wants_input |= event == Event::WantsInput;
                tally.apply(event);
                if let Some(worker) = self.events.as_mut().filter(|_| is_awaited) {
                    _ = worker.write(&[0]);
                }
            }
        }
        events
    }

    fn relay_rest(&mut self, tally: &mut Tally) {
        while self.relay(Duration::ZERO, tally) {}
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

/// The CRASH line and the failure for a process that ended before its time.
pub(super) fn describe_crash(pid: i32, status: ExitStatus) -> (String, Failure) {
    let call = board().fatal_call(pid);
    let signal = status.signal().map_or("none".into(), signal_name);
    let exit = status.code().map(|code| format!(" exit={code}")).unwrap_or_default();
    (
        format!("CRASH call={call} signal={signal}{exit}"),
        Failure(format!("crash call={call} signal={signal}")),
    )
}

fn cut_short(tally: &mut Tally, (line, failure): (String, Failure)) {
    print_line(&line);
    tally.apply(Event::Failed(failure));
    if tally.case.is_some() {
        tally.spoiled = true;
        tally.end_case(Ending::Skipped(String::new()));
    }
}

/// A thread's state letter and wait channel, as far as /proc tells them.
fn thread_state(process: i32, thread: i32) -> (String, String) {
    let read =
        |name| std::fs::read_to_string(format!("/proc/{process}/task/{thread}/{name}")).unwrap_or_default();
    let word = |text: &str| text.split_whitespace().next().unwrap_or("unknown").to_string();
    (word(read("stat").rsplit(')').next().unwrap_or_default()), word(&read("wchan")))
}

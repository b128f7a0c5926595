//! When a program has had its time.

use super::{OnLine, Stream};
use crate::cli::interruption::TICK;
use probe_core::contract::{Head, is_banner};
use std::time::{Duration, Instant};

/// A probe reports its own hang after the timeout. This much longer lets it do so first.
const GRACE: Duration = Duration::from_secs(5);
/// A probe behind `sudo` has no heartbeat, since the variable that asks for it is dropped. It may be silent on
/// purpose, and is given this many timeouts.
const TIMEOUTS_WITHOUT_HEARTBEAT: u32 = 10;

/// Counts only the time for which this process ran: while it is stopped or suspended, a program that
/// writes to it is held up too.
pub struct Stopwatch {
    counted: Duration,
    last_look: Instant,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { counted: Duration::ZERO, last_look: Instant::now() }
    }

    /// Call this at least once a tick.
    pub fn has_passed(&mut self, limit: Duration) -> bool {
        self.counted += std::mem::replace(&mut self.last_look, Instant::now()).elapsed().min(2 * TICK);
        self.counted > limit
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Before a probe's first line, or after its verdict. Output does not extend the time.
    OtherProgram,
    /// A probe times itself, so only its silence is limited.
    Probe { has_heartbeat: bool },
}

pub struct Deadline {
    timeout: Duration,
    phase: Phase,
    stopwatch: Stopwatch,
}

impl Deadline {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, phase: Phase::OtherProgram, stopwatch: Stopwatch::start() }
    }

    /// Passes the line on, unless it is only a heartbeat.
    pub fn hear(&mut self, line: &str, stream: Stream, on_line: OnLine) {
        // That is where the driver prints, which must neither pose as the probe nor keep a stuck one alive.
        if stream == Stream::Errors {
            return on_line(line, stream);
        }
        let head = line.split(' ').next().and_then(Head::named);
        let is_heartbeat = head == Some(Head::Alive) && !line.contains(' ');
        self.phase = match self.phase {
            _ if is_banner(line) => Phase::Probe { has_heartbeat: false },
            Phase::OtherProgram => return on_line(line, stream),
            _ if is_heartbeat => Phase::Probe { has_heartbeat: true },
            _ if matches!(head, Some(Head::Verdict | Head::Status)) => Phase::OtherProgram,
            unchanged => unchanged,
        };
        self.stopwatch = Stopwatch::start();
        if !is_heartbeat {
            on_line(line, stream);
        }
    }

    pub fn has_passed(&mut self) -> bool {
        self.stopwatch.has_passed(match self.phase {
            Phase::OtherProgram => self.timeout,
            Phase::Probe { has_heartbeat: true } => self.timeout + GRACE,
            Phase::Probe { has_heartbeat: false } => self.timeout * TIMEOUTS_WITHOUT_HEARTBEAT + GRACE,
        })
    }
}

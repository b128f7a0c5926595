//! Where a process's messages go: from a worker to its parent, and from there to the tally and the user.

use super::heartbeat;
use super::message::Message;
use super::process::clear_errno;
use super::shared::{shared, this_thread};
use super::stdio::{drain_terminal, print_line, read_ends_line};
use super::tally::Tally;
use crate::contract::{Exit, Head, Verdict};
use crate::driver::Watcher;
use std::cell::Cell;
use std::fmt::Write as _;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

/// Set in a worker, and inherited by its peers.
static PARENT: OnceLock<Mutex<UnixStream>> = OnceLock::new();
/// The run's own. Only the parent uses it, which under `--no-fork` is the worker too.
static TALLY: LazyLock<Mutex<Tally>> = LazyLock::new(Mutex::default);

pub(super) fn tally() -> MutexGuard<'static, Tally> {
    TALLY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Call this first in a new worker.
pub(super) fn connect(parent: UnixStream) {
    PARENT.get_or_init(|| parent.into());
}

pub(crate) fn tell_parent(message: Message) {
    let Some(parent) = PARENT.get() else { return act_here(message) };
    let mut parent = parent.lock().unwrap_or_else(PoisonError::into_inner);
    let mut sent = parent.write_all(message.encode().as_bytes());
    if matches!(message, Message::UrgentLine(_)) {
        sent = sent.and_then(|()| parent.read_exact(&mut [0]));
    }
    if sent.is_err() {
        std::process::abort();
    }
}

fn act_here(message: Message) {
    if message == Message::WantsInput {
        while !read_ends_line() {}
        shared().lines.fetch_add(1, Relaxed);
    }
    let is_urgent = matches!(message, Message::UrgentLine(_));
    if let Some(line) = tally().apply(message) {
        print_line(&line);
    }
    if is_urgent {
        drain_terminal();
    }
}

/// Prints the verdict from a process that has no parent to do it, and cannot go on.
pub(super) fn conclude_here(own_fault: String) -> Exit {
    // This very thread may have failed while it held the tally.
    let (mut held, mut spare) = (TALLY.try_lock(), Tally::default());
    let tally = held.as_deref_mut().unwrap_or(&mut spare);
    print_line(&format!("{} {own_fault}", Head::InternalError));
    for line in tally.cut_short(Verdict::InternalError).into_iter().chain(tally.last_lines()) {
        print_line(&line);
    }
    tally.report().verdict.exit()
}

/// Use the [`say!`](crate::say!) macro.
pub fn say(line: std::fmt::Arguments) {
    tell_parent(Message::Line(line.to_string()));
}

/// Shows each call to the parent, and under `--trace` to the user, before it is entered.
#[derive(Clone, Copy)]
pub(crate) struct CallReporter {
    pub trace: bool,
}

thread_local! {
    static ENTERED: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl CallReporter {
    /// Notes which experiment or case is running, for a fault that has no line of its own.
    pub fn now_running(place: &Location) {
        let mut text = &shared().place;
        text.clear();
        _ = write!(text, "{}:{}", place.file(), place.line());
    }
}

impl Watcher for CallReporter {
    fn enter(&self, call: &str) {
        heartbeat::beat_if_due();
        shared().calls.enter(this_thread(), call);
        if self.trace {
            tell_parent(Message::UrgentLine(format!("{} {call}", Head::Trace)));
            ENTERED.set(Some(Instant::now()));
        }
    }

    fn leave(&self, call: &str, code: i32) {
        clear_errno();
        shared().calls.leave(this_thread());
        if let Some(entered) = ENTERED.take() {
            say(format_args!(
                "{} {call} code={code} us={}",
                Head::Return,
                entered.elapsed().as_micros() as u64
            ));
        }
    }
}

//! The worker's side of the harness: sending events, publishing calls and waiting on purpose.

use super::Event;
use super::board::board;
use super::stdio::read_ends_line;
use super::tally::Tally;
use crate::driver::Watcher;
use std::cell::Cell;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Where events go.
pub(super) enum Link {
    Parent(UnixStream),
    /// Under `--no-fork`.
    InProcess(Tally),
}

pub(super) fn link() -> MutexGuard<'static, Option<Link>> {
    static LINK: Mutex<Option<Link>> = Mutex::new(None);
    LINK.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn send(event: Event) {
    match link().as_mut().expect("events are sent by workers only") {
        Link::Parent(parent) => {
            let mut sent = parent.write_all(event.encode().as_bytes());
            if matches!(event, Event::UrgentLine(_)) {
                sent = sent.and_then(|()| parent.read_exact(&mut [0]));
            }
            if sent.is_err() {
                std::process::abort();
            }
        }
        Link::InProcess(_) if event == Event::WantsInput => {
            while !read_ends_line() {}
            board().lines.fetch_add(1, Relaxed);
        }
        Link::InProcess(tally) => tally.apply(event),
    }
}

/// Use the `say!` macro.
pub fn say(line: std::fmt::Arguments) {
    send(Event::Line(line.to_string()));
}

/// Shows each call to the parent, and under `--trace` to the user, before it is entered.
pub struct Publisher {
    pub trace: bool,
}

thread_local! {
    static ENTERED: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Watcher for Publisher {
    fn enter(&self, call: &str) {
        board().enter(call);
        if self.trace {
            send(Event::UrgentLine(format!("TRACE {call}")));
            ENTERED.set(Some(Instant::now()));
        }
    }

    fn leave(&self, call: &str, code: i32) {
        board().leave();
        if let Some(entered) = ENTERED.take() {
            say(format_args!("RETURN {call} code={code} us={}", entered.elapsed().as_micros() as u64));
        }
    }
}

fn resting(wait: impl FnOnce()) {
    board().resting.fetch_add(1, Relaxed);
    wait();
    board().progress.fetch_add(1, Relaxed);
    board().resting.fetch_sub(1, Relaxed);
}

/// Sleeps without that counting as a hang.
pub fn rest(time: Duration) {
    resting(|| std::thread::sleep(time));
}

/// What ends a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    After(Duration),
    /// SIGUSR1, to the probe or its worker.
    OnSignal,
    /// A line of standard input, or its end.
    OnInput,
}

/// Prints `line` and waits for the user, for however long that takes.
pub fn await_resume(line: String, resume: Resume) {
    let counter = if resume == Resume::OnInput { &board().lines } else { &board().signals };
    // Read first: the user may answer the moment that the line is out.
    let before = counter.load(Relaxed);
    board().pauses.fetch_add(1, Relaxed);
    resting(|| {
        send(Event::UrgentLine(line));
        match resume {
            Resume::After(time) => return std::thread::sleep(time),
            Resume::OnInput => send(Event::WantsInput),
            Resume::OnSignal => {}
        }
        while counter.load(Relaxed) == before {
            std::thread::sleep(Duration::from_millis(10));
        }
    });
}

/// How often this worker and those before it have called [`await_resume`].
pub fn pauses_so_far() -> u32 {
    board().pauses.load(Relaxed)
}

//! Shows each driver call to the parent, and under `--trace` to the user, before it is entered.

use super::heartbeat;
use super::link::{say, tell_parent};
use super::message::Message;
use super::process::{clear_errno, utc_now};
use super::shared::{shared, this_thread};
use crate::contract::Head;
use crate::driver::Watcher;
use std::cell::Cell;
use std::fmt::Write;
use std::panic::Location;
use std::time::Instant;

#[derive(Clone, Copy)]
pub(crate) struct CallReporter {
    pub trace: bool,
}

thread_local! {
    static ENTERED: Cell<Option<Instant>> = const { Cell::new(None) };
    static IS_DIAGNOSING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and has `--trace` mark its calls with `diagnosis=yes`, including those of a trial that it starts.
pub fn as_diagnosis<T>(work: impl FnOnce() -> T) -> T {
    let was_diagnosing = IS_DIAGNOSING.replace(true);
    let result = work();
    IS_DIAGNOSING.set(was_diagnosing);
    result
}

impl CallReporter {
    /// Notes where the running experiment or case is declared. If memory runs out, that place gets the blame.
    pub fn now_running(place: &Location) {
        let mut text = &shared().place;
        text.clear();
        _ = write!(text, "{}:{}", place.file(), place.line());
    }
}

impl Watcher for CallReporter {
    fn wants_arguments(&self) -> bool {
        self.trace
    }

    fn enter(&self, call: &str, arguments: &str) {
        heartbeat::beat_if_due();
        shared().calls.enter(this_thread(), call);
        if self.trace {
            let (time, thread) = (utc_now(), this_thread().id);
            let mark = if IS_DIAGNOSING.get() { " diagnosis=yes" } else { "" };
            let line = format!("{} {call} time={time} thread={thread}{arguments}{mark}", Head::Trace);
            tell_parent(Message::UrgentLine(line));
            ENTERED.set(Some(Instant::now()));
        }
    }

    fn leave(&self, call: &str, code: i32, answers: &str) {
        clear_errno();
        shared().calls.leave(this_thread());
        if let Some(entered) = ENTERED.take() {
            let microseconds = entered.elapsed().as_micros() as u64;
            say(format_args!("{} {call} code={code} us={microseconds}{answers}", Head::Return));
        }
    }
}

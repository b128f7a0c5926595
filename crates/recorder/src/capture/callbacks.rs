//! Noting when the program's callbacks have run, since it may learn from them that work is done.
//!
//! A replay has callbacks that only raise a signal, and waits for that where the program's had run.

use super::process::Process;
use crate::trampoline::Frame;
use cuda_driver::description::Work;
use recording::replay::{Call, Mark, Object, Step};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

/// Both calls that queue a callback take the stream, the function and its argument, in that order.
const FUNCTION: usize = 1;
const ARGUMENT: usize = 2;

const QUEUED: u8 = 0;
const BEGUN: u8 = 1;
const ENDED: u8 = 2;

struct Watched {
    function: u64,
    argument: u64,
    /// A callback takes no lock, since a call that holds ours may be waiting for it.
    state: AtomicU8,
}

#[derive(Default)]
pub struct Callbacks {
    /// Each with its signal, until the wait for that has been written down.
    pending: Vec<(Option<Object>, Arc<Watched>)>,
    /// That of the call in flight.
    latest: Option<(Option<Object>, Arc<Watched>)>,
    /// Those that have outlasted a wait. They may be waiting for the very call that waits for them.
    slow: Vec<Arc<Watched>>,
}

impl Callbacks {
    pub fn are_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Or are not to be waited for.
    pub fn have_ended(&self) -> bool {
        let is_slow = |watched| self.slow.iter().any(|slow| Arc::ptr_eq(slow, watched));
        self.pending
            .iter()
            .all(|(_, watched)| watched.state.load(Ordering::Acquire) == ENDED || is_slow(watched))
    }

    pub fn stop_waiting(&mut self) {
        self.slow = self.pending.iter().map(|(_, watched)| watched.clone()).collect();
    }

    /// The call in flight has returned, and has been written down if it `is_queued`.
    pub fn confirm(&mut self, is_queued: bool) {
        self.pending.extend(self.latest.take().filter(|_| is_queued));
    }
}

/// # Safety
/// `watched` must come from [`Process::watch_callback`], and be used once.
unsafe fn run(watched: *const Watched, call: impl FnOnce(&Watched)) {
    // SAFETY: the caller vouches for it.
    let watched = unsafe { Arc::from_raw(watched) };
    watched.state.store(BEGUN, Ordering::Release);
    call(&watched);
    watched.state.store(ENDED, Ordering::Release);
}

unsafe extern "C" fn host_function(watched: *const Watched) {
    // SAFETY: the driver calls this once, and the program has given a function of this type.
    unsafe { run(watched, |own| std::mem::transmute::<u64, extern "C" fn(u64)>(own.function)(own.argument)) }
}

unsafe extern "C" fn stream_callback(stream: u64, code: i32, watched: *const Watched) {
    type Function = extern "C" fn(u64, i32, u64);
    // SAFETY: as above.
    unsafe {
        run(watched, |own| std::mem::transmute::<u64, Function>(own.function)(stream, code, own.argument))
    }
}

impl Process {
    /// Puts a function of ours in place of the program's, if the call queues one.
    pub fn watch_callback(&mut self, call: &mut Call, frame: &mut Frame) {
        if call.symbol.form.work != Some(Work::Callback)
            || self.order.is_captured(call)
            || frame.integers[FUNCTION] == 0
        {
            return;
        }
        let (ours, place) = match call.symbol.base() {
            "cuLaunchHostFunc" => (host_function as *const () as u64, 0),
            _ => (stream_callback as *const () as u64, 2),
        };
        let (function, argument) = (frame.integers[FUNCTION], frame.integers[ARGUMENT]);
        let watched = Arc::new(Watched { function, argument, state: QUEUED.into() });
        let signal = self.known.new_object();
        self.callbacks.latest = Some((Some(signal), watched.clone()));
        frame.integers[FUNCTION] = ours;
        frame.integers[ARGUMENT] = Arc::into_raw(watched) as u64;
        call.arguments.marks.retain(|(_, mark)| !matches!(mark, Mark::Callback(_)));
        call.arguments.marks.push((8 * FUNCTION as u64, Mark::Callback(Some(place))));
        call.arguments.marks.push((8 * ARGUMENT as u64, Mark::Signal(signal)));
    }

    pub fn note_callbacks(&mut self) {
        let mut signals = Vec::new();
        self.callbacks.pending.retain_mut(|(signal, watched)| {
            let state = watched.state.load(Ordering::Acquire);
            signals.extend(signal.take_if(|_| state != QUEUED));
            state != ENDED
        });
        for signal in signals {
            self.emit(Step::Await { signal });
            self.emit(Step::Release { object: signal });
        }
    }
}

//! Faults of the probe itself: a panic, no host memory, no process or thread to be had. They end in
//! `internal-error`, and are never taken for a crash of the driver.

use super::link::conclude_here;
use super::process::{exit_at_once, is_child, kill_worker};
use super::shared::{is_thread_of_the_probe, shared, this_thread};
use super::signals::{self, Cause, Registers};
use crate::contract::Exit;
use std::fmt::{self, Write};
use std::io::{self, ErrorKind};
use std::panic::Location;
use std::sync::OnceLock;
use std::thread::JoinHandle;
use std::time::Duration;

/// Ends this process through a fault of the probe. A worker leaves the reason for its parent.
#[track_caller]
pub(super) fn give_up(why: fmt::Arguments) -> ! {
    let place = Location::caller();
    end_with(format_args!("at={}:{} {why}", place.file(), place.line()))
}

/// Starts a thread, or gives up.
#[track_caller]
pub fn start_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    match std::thread::Builder::new().spawn(work) {
        Ok(thread) => thread,
        Err(error) => give_up(format_args!("cannot start a thread: {error}")),
    }
}

fn end_with(fields: fmt::Arguments) -> ! {
    // Several threads may panic at once. The first reports it and exits, and the others wait here for that.
    static REPORTER: OnceLock<i32> = OnceLock::new();
    while *REPORTER.get_or_init(|| this_thread().id) != this_thread().id {
        std::thread::sleep(Duration::from_secs(1));
    }
    let mut text = &shared().own_fault;
    text.clear();
    _ = text.write_fmt(fields);
    if is_child() {
        exit_at_once(Exit::CannotTest as i32);
    }
    kill_worker();
    exit_at_once(conclude_here(text.get()) as i32)
}

/// The fields of the INTERNAL_ERROR line, if the process that has just ended gave up.
pub(super) fn take() -> Option<String> {
    let fields = shared().own_fault.get();
    shared().own_fault.clear();
    Some(fields).filter(|fields| !fields.is_empty())
}

/// Call this before the first fork.
pub(super) fn catch() {
    std::panic::set_hook(Box::new(|panic| {
        let payload = panic.payload();
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        let place = panic.location().unwrap_or(Location::caller());
        end_with(format_args!("at={}:{} {text}", place.file(), place.line()))
    }));
    signals::handle_crash(libc::SIGABRT, on_abort);
}

/// Tells a failed allocation of ours from an abort by the driver.
///
/// Rust aborts when an allocation fails. Stable Rust has no hook for that, and a global allocator here
/// would clash with a probe's own. So an abort counts as ours if errno is ENOMEM, and the thread is one of
/// the probe's and is not in a driver call.
extern "C" fn on_abort(signal: libc::c_int, cause: Cause, registers: Registers) {
    let had_no_memory = io::Error::last_os_error().kind() == ErrorKind::OutOfMemory;
    if had_no_memory && is_thread_of_the_probe() && !shared().calls.is_in_a_call(this_thread()) {
        // malloc has returned, so none of its locks is held.
        end_with(format_args!("at={} the host has no memory left for the probe", shared().place));
    }
    signals::on_crash(signal, cause, registers);
}

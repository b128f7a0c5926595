//! The memory that the parent shares with all of its workers and their peers.
#![allow(unsafe_code)]

use super::crash_record::CrashRecord;
use super::in_flight::{CallsInFlight, SharedText, Thread};
use crate::contract::{Exit, Head, Verdict};
use std::cell::Cell;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Made of atomics only, so that it starts as zeros, and may change at any time. A stray write of the
/// driver's can reach it, so the parent must not trust a pid that it finds here.
pub(super) struct Shared {
    pub calls: CallsInFlight,
    pub crash: CrashRecord,
    /// Not zero while the worker waits on purpose.
    pub resting: AtomicU32,
    /// Counts the times that a worker has waited for the user.
    pub pauses: AtomicU32,
    /// Counts SIGUSR1s, to either process.
    pub signals: AtomicU32,
    /// Counts the lines of input that the parent has read.
    pub lines: AtomicU32,
    /// The reason for a worker's internal error. It is not a message, since sending one needs memory.
    pub own_fault: SharedText<600>,
    /// The file and line of the experiment or case that is running.
    pub place: SharedText<200>,
    /// See [`note_position`].
    position: AtomicU64,
    /// See [`note_refusal`].
    refusals: SharedText<32768>,
}

thread_local! {
    static THIS_THREAD: Cell<Option<Thread>> = const { Cell::new(None) };
}

/// The first call maps the memory, and so must come before the first fork.
pub(super) fn shared() -> &'static Shared {
    static SHARED: OnceLock<&Shared> = OnceLock::new();
    SHARED.get_or_init(map)
}

fn map() -> &'static Shared {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: a fresh mapping is zeroed, aligned and never unmapped, and `Shared` is all atomics.
    unsafe {
        let memory = libc::mmap(std::ptr::null_mut(), size_of::<Shared>(), access, kind, -1, 0);
        if memory == libc::MAP_FAILED {
            // The usual way of giving up needs this very memory.
            println!(
                "{} at={}:{} cannot map shared memory: {}",
                Head::InternalError,
                file!(),
                line!(),
                io::Error::last_os_error()
            );
            println!("{} {}\n{} FAIL", Head::Verdict, Verdict::InternalError, Head::Status);
            std::process::exit(Exit::CannotTest as i32);
        }
        &*memory.cast()
    }
}

pub(super) fn this_thread() -> Thread {
    let thread = THIS_THREAD.get().unwrap_or_else(|| Thread {
        process: std::process::id() as i32,
        // SAFETY: gettid takes no argument. glibc 2.17 has no wrapper for it.
        id: unsafe { libc::syscall(libc::SYS_gettid) } as i32,
    });
    THIS_THREAD.set(Some(thread));
    thread
}

/// Whether this thread is the main one or has made driver calls, and so was not started by the driver.
pub(super) fn is_thread_of_the_probe() -> bool {
    THIS_THREAD.get().is_some() || this_thread().id == this_thread().process
}

/// Call this in the child of a fork.
pub(super) fn forget_this_thread() {
    THIS_THREAD.set(None);
}

/// Tells the later workers that a refused call has failed this case.
pub(crate) fn note_refusal(case: &str, refusal: &Verdict) {
    shared().refusals.push(&format!("{case} {refusal};"));
}

/// The first case that was noted with this refusal.
pub(crate) fn case_that_showed(refusal: &Verdict) -> Option<String> {
    let (all, wanted) = (shared().refusals.get(), format!("{refusal};"));
    let mut entries = all.split_inclusive(';').filter_map(|entry| entry.split_once(' '));
    entries.find(|(_, shown)| *shown == wanted).map(|(case, _)| case.into())
}

/// Tells the parent how far this worker has come, in case it hangs or crashes.
pub(crate) fn note_position(position: u64) {
    shared().position.store(position, Relaxed);
}

pub(crate) fn noted_position() -> u64 {
    shared().position.load(Relaxed)
}

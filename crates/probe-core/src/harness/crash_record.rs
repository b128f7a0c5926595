//! What a signal handler leaves for the parent, in the memory that they share.

use super::in_flight::Thread;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

/// A fatal signal, as the thread that took it saw it.
#[derive(Clone, Copy)]
pub(super) struct Crash {
    pub thread: Thread,
    pub signal: i32,
    /// The faulting address. `None` for a signal that was sent, as by `abort`.
    pub address: Option<u64>,
    /// The address of the instruction.
    pub instruction: u64,
}

pub(super) struct CrashRecord {
    /// Set first, to claim the record. Zero while it is free.
    thread: AtomicI32,
    process: AtomicI32,
    has_address: AtomicBool,
    address: AtomicU64,
    instruction: AtomicU64,
    /// Set last, so that the parent never sees half a record.
    signal: AtomicI32,
}

impl CrashRecord {
    /// Records the first crash only. Gives false for a later one.
    pub fn set(&self, crash: Crash) -> bool {
        let is_first = self.thread.compare_exchange(0, crash.thread.id, Acquire, Relaxed).is_ok();
        if is_first {
            self.process.store(crash.thread.process, Relaxed);
            self.has_address.store(crash.address.is_some(), Relaxed);
            self.address.store(crash.address.unwrap_or(0), Relaxed);
            self.instruction.store(crash.instruction, Relaxed);
            self.signal.store(crash.signal, Release);
        }
        is_first
    }

    pub fn get(&self) -> Option<Crash> {
        let signal = self.signal.load(Acquire);
        (signal != 0).then(|| Crash {
            thread: Thread { process: self.process.load(Relaxed), id: self.thread.load(Relaxed) },
            signal,
            address: self.has_address.load(Relaxed).then(|| self.address.load(Relaxed)),
            instruction: self.instruction.load(Relaxed),
        })
    }

    /// The crash, if it was in this process.
    pub fn of(&self, process: i32) -> Option<Crash> {
        self.get().filter(|crash| crash.thread.process == process)
    }

    pub fn clear(&self) {
        self.signal.store(0, Relaxed);
        self.thread.store(0, Release);
    }
}

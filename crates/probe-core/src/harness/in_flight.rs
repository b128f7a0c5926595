//! The table of calls in flight, from which a hang or a crash is pinned to a call.
//!
//! It lies in memory that a worker shares with its parent. Entering a call takes no system call, so it
//! does not disturb the timing of the experiment.

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU64, AtomicUsize};

/// Stands for the call when a thread is in none.
pub(super) const NO_CALL: &str = "none";

/// A thread, as the kernel numbers it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Thread {
    pub process: i32,
    pub id: i32,
}

/// Text of up to `N` bytes, in shared memory, that is written without a lock or an allocation.
/// What does not fit is dropped.
pub(super) struct SharedText<const N: usize> {
    len: AtomicUsize,
    bytes: [AtomicU8; N],
}

impl<const N: usize> SharedText<N> {
    pub fn clear(&self) {
        self.len.store(0, Relaxed);
    }

    pub fn push(&self, text: &str) {
        let start = self.len.load(Relaxed).min(N);
        for (cell, byte) in self.bytes[start..].iter().zip(text.bytes()) {
            cell.store(byte, Relaxed);
        }
        self.len.store(start + text.len(), Relaxed);
    }

    /// The text, as one line.
    pub fn get(&self) -> String {
        let bytes: Vec<u8> =
            self.bytes.iter().take(self.len.load(Relaxed)).map(|cell| cell.load(Relaxed)).collect();
        String::from_utf8_lossy(&bytes).replace(char::is_control, " ")
    }
}

impl<const N: usize> fmt::Display for SharedText<N> {
    /// For ASCII only, since decoding UTF-8 would allocate, and this reports that memory has run out.
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for cell in self.bytes.iter().take(self.len.load(Relaxed)) {
            fmt::Write::write_char(out, cell.load(Relaxed).into())?;
        }
        Ok(())
    }
}

impl<const N: usize> fmt::Write for &SharedText<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text);
        Ok(())
    }
}

pub(super) struct CallsInFlight {
    /// Goes up whenever a call is entered or left.
    pub progress: AtomicU64,
    /// The first thread that took a fatal signal or called `exit`, or 0.
    fatal_thread: AtomicI32,
    slots: [Slot; 16],
}

struct Slot {
    /// Zero while the slot is free.
    thread: AtomicI32,
    process: AtomicI32,
    /// The value of `progress` when the call was entered.
    entered: AtomicU64,
    name: SharedText<96>,
}

pub(super) struct InFlight {
    pub call: String,
    pub thread: Thread,
}

impl CallsInFlight {
    pub fn enter(&self, thread: Thread, call: &str) {
        let entered = self.progress.fetch_add(1, Relaxed);
        let claim = |slot: &&Slot| slot.thread.compare_exchange(0, thread.id, Acquire, Relaxed).is_ok();
        if let Some(slot) = self.slots.iter().find(claim) {
            slot.process.store(thread.process, Relaxed);
            slot.entered.store(entered, Relaxed);
            slot.name.clear();
            slot.name.push(call);
        }
    }

    pub fn leave(&self, thread: Thread) {
        if let Some(slot) = self.slot_of(thread) {
            slot.thread.store(0, Release);
        }
        self.progress.fetch_add(1, Relaxed);
    }

    pub fn is_in_a_call(&self, thread: Thread) -> bool {
        self.slot_of(thread).is_some()
    }

    fn slot_of(&self, thread: Thread) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.thread.load(Relaxed) == thread.id)
    }

    /// The calls in flight, the oldest first: in a hang, the others are likely waiting for that one.
    pub fn in_flight(&self) -> Vec<InFlight> {
        let mut busy: Vec<_> = self.slots.iter().filter(|slot| slot.thread.load(Acquire) != 0).collect();
        let mut calls = Vec::new();
        // Not `sort_by_key`, which may panic if a slot changes meanwhile.
        while let Some(oldest) = (0..busy.len()).min_by_key(|&index| busy[index].entered.load(Relaxed)) {
            let slot = busy.swap_remove(oldest);
            let thread = Thread { process: slot.process.load(Relaxed), id: slot.thread.load(Relaxed) };
            calls.push(InFlight { call: slot.name.get(), thread });
        }
        calls
    }

    pub fn note_fatal(&self, thread: Thread) {
        _ = self.fatal_thread.compare_exchange(0, thread.id, Relaxed, Relaxed);
    }

    pub fn fatal_thread(&self) -> Option<i32> {
        Some(self.fatal_thread.load(Relaxed)).filter(|&id| id != 0)
    }

    /// Frees the slots of a process that has ended, or with `None` all slots.
    pub fn forget(&self, process: Option<i32>) {
        for slot in &self.slots {
            if process.is_none_or(|process| process == slot.process.load(Relaxed)) {
                slot.thread.store(0, Relaxed);
            }
        }
        self.fatal_thread.store(0, Relaxed);
    }
}

//! Memory that a worker shares with its parent, to show which call each thread is in.
//!
//! Publishing a call takes no system call, so it does not disturb the timing of the experiment.

use super::process::{shared_board, thread_ids};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU32, AtomicU64};

/// Stands for the call when a worker is in none.
pub(super) const NO_CALL: &str = "none";

/// Made of atomics only, so that zeros are a valid start and no scribble is undefined behaviour.
pub(super) struct Board {
    /// Goes up whenever a call is entered or left.
    pub progress: AtomicU64,
    /// Not zero while the worker waits on purpose.
    pub resting: AtomicU32,
    /// Counts the times that a worker has waited for the user.
    pub pauses: AtomicU32,
    /// Counts SIGUSR1s, to either process.
    pub signals: AtomicU32,
    /// Counts the lines of input that the parent has read.
    pub lines: AtomicU32,
    /// The thread that took a fatal signal, so that a crash is pinned to its call and no other's.
    pub crashed_thread: AtomicI32,
    slots: [Slot; 16],
}

/// One call in flight.
struct Slot {
    /// Zero while the slot is free.
    thread: AtomicI32,
    process: AtomicI32,
    entered: AtomicU64,
    name: [AtomicU8; 48],
}

pub(super) struct InFlight {
    pub call: String,
    pub process: i32,
    pub thread: i32,
}

pub(super) fn board() -> &'static Board {
    static BOARD: OnceLock<&Board> = OnceLock::new();
    BOARD.get_or_init(shared_board)
}

impl Board {
    pub fn enter(&self, call: &str) {
        let (process, thread) = thread_ids();
        let entered = self.progress.fetch_add(1, Relaxed);
        let claim = |slot: &&Slot| slot.thread.compare_exchange(0, thread, Acquire, Relaxed).is_ok();
        if let Some(slot) = self.slots.iter().find(claim) {
            slot.process.store(process, Relaxed);
            slot.entered.store(entered, Relaxed);
            slot.name.iter().zip(call.bytes().chain([0])).for_each(|(cell, byte)| cell.store(byte, Relaxed));
        }
    }

    pub fn leave(&self) {
        let (_, thread) = thread_ids();
        if let Some(slot) = self.slots.iter().find(|slot| slot.thread.load(Relaxed) == thread) {
            slot.thread.store(0, Release);
        }
        self.progress.fetch_add(1, Relaxed);
    }

    /// The calls in flight, the oldest first: in a hang, the others are likely waiting for that one.
    pub fn in_flight(&self) -> Vec<InFlight> {
        let mut busy: Vec<_> = self.slots.iter().filter(|slot| slot.thread.load(Acquire) != 0).collect();
        let mut calls = Vec::new();
        while let Some(oldest) = (0..busy.len()).min_by_key(|&index| busy[index].entered.load(Relaxed)) {
            let slot = busy.swap_remove(oldest);
            let name = slot.name.iter().map(|cell| cell.load(Relaxed)).take_while(u8::is_ascii_graphic);
            calls.push(InFlight {
                call: name.map(char::from).collect(),
                process: slot.process.load(Relaxed),
                thread: slot.thread.load(Relaxed),
            });
        }
        calls
    }

    /// Wipes what a dead peer left.
    pub fn forget(&self, process: i32) {
        self.slots
            .iter()
            .filter(|slot| slot.process.load(Relaxed) == process)
            .for_each(|slot| slot.thread.store(0, Relaxed));
    }

    /// Wipes what a dead worker left.
    pub fn clear(&self) {
        self.slots.iter().for_each(|slot| slot.thread.store(0, Relaxed));
        self.resting.store(0, Relaxed);
        self.crashed_thread.store(0, Relaxed);
    }

    /// The call in which `process` died. If it exited with several in flight, nobody knows which.
    pub fn fatal_call(&self, process: i32) -> String {
        let crashed = self.crashed_thread.load(Relaxed);
        let mut calls = self.in_flight();
        calls.retain(|call| call.process == process);
        match (calls.iter().find(|call| call.thread == crashed), calls.as_slice()) {
            (Some(only), _) | (None, [only]) => only.call.clone(),
            (None, []) => NO_CALL.into(),
            (None, _) => "unknown".into(),
        }
    }
}

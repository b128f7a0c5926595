//! Faults in how much memory is said to be free.

use crate::circumstances::past;
use crate::fault::{Effect, FAULT, Kind, fires};
use crate::host::give;
use crate::real;
use cuda_driver::abi::Code;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Where a child tells this process how much it has leaked.
fn note_for(process: u32) -> PathBuf {
    std::env::temp_dir().join(format!("cuprobe-leak-{process}"))
}

pub fn leak_at_exit() {
    if FAULT.kind != Kind::LeakAtExit {
        return;
    }
    let bytes: u64 = past().allocations.values().sum();
    if bytes > 0 && fires(Kind::LeakAtExit, Effect::Maybe) {
        _ = std::fs::write(note_for(std::os::unix::process::parent_id()), bytes.to_string());
    }
}

fn leaked_bytes() -> usize {
    static BYTES: AtomicUsize = AtomicUsize::new(0);
    if FAULT.kind == Kind::LeakAtExit
        && let Ok(text) = std::fs::read_to_string(note_for(std::process::id()))
    {
        _ = std::fs::remove_file(note_for(std::process::id()));
        BYTES.fetch_add(text.parse().unwrap_or(0), Relaxed);
    }
    BYTES.load(Relaxed)
}

pub fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) -> Code {
    /// `half-reserved`: a reserve that only the exported symbol knows of.
    const RESERVE: usize = 16 << 20;
    let reserved = if fires(Kind::HalfReserved, Effect::Maybe) { RESERVE } else { 0 };
    let hidden = reserved + leaked_bytes();
    if hidden == 0 || free.is_null() {
        return real::cuMemGetInfo_v2(free, total);
    }
    let mut bytes = 0;
    match real::cuMemGetInfo_v2(&mut bytes, total) {
        Code::SUCCESS => give(free, bytes.saturating_sub(hidden)),
        failure => failure,
    }
}

//! `guard-pages`: follows the CPU's use of pinned memory by page faults, as some remote layers do.
//!
//! That works for a thread that has called the driver. Any other crashes, and `read()` and `write()` fail.

use crate::fault::{Effect, FAULT, Kind, fires};
use crate::memory::pinned_pages;
use cuda_driver::description::Call;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static START: AtomicUsize = AtomicUsize::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HAS_CALLED: Cell<bool> = const { Cell::new(false) };
}

fn protect(access: i32) {
    // SAFETY: the range is pinned memory of the caller's, which the test driver may meddle in.
    unsafe { libc::mprotect(START.load(Relaxed) as _, BYTES.load(Relaxed), access) };
}

fn unguard() {
    protect(libc::PROT_READ | libc::PROT_WRITE);
}

extern "C" fn on_page_fault(signal: i32) {
    if HAS_CALLED.get() {
        return unguard();
    }
    // SAFETY: takes no pointer. The access is then made again, and ends the process.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// The simulator's kernels run on the CPU, so the guard is up only after a call that has waited for them.
pub fn guard_after(call: &Call) {
    if FAULT.kind != Kind::GuardPages {
        return;
    }
    HAS_CALLED.set(true);
    if let Some((start, bytes)) = pinned_pages()
        && matches!(call.symbol, "cuCtxSynchronize" | "cuCtxSynchronize_v2" | "cuMemcpyDtoH_v2")
        && fires(Kind::GuardPages, Effect::Maybe)
    {
        START.store(start, Relaxed);
        BYTES.store(bytes, Relaxed);
        // SAFETY: the handler takes no lock and allocates nothing.
        unsafe { libc::signal(libc::SIGSEGV, on_page_fault as extern "C" fn(i32) as usize) };
        protect(libc::PROT_NONE);
    }
}

pub fn unguard_before_call() {
    if FAULT.kind == Kind::GuardPages {
        unguard();
    }
}

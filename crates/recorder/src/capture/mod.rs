//! `cuprobe record`: writing down each call with all that a replay needs.
//!
//! One lock is held through each call, so the order of the steps is one in which they can be made again. Only a call
//! that does nothing but wait lets go of it meanwhile.

mod answers;
mod arguments;
mod callbacks;
mod folder;
mod host_memory;
mod images;
mod inputs;
mod known;
mod own_calls;
mod parameters;
mod process;
mod rules;

use crate::targets::Target;
use crate::trampoline::Frame;
use cuda_driver::Values;
use cuda_driver::description::Wait;
use folder::Folder;
use inputs::Inputs;
use process::Process;
use recording::replay::notes::Note;
use recording::replay::placement::Placement;
use recording::replay::{Call, Symbol};
use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use own_calls::consider;

/// A call between its start and its return.
struct InFlight {
    lock: Option<MutexGuard<'static, Process>>,
    call: Call,
    inputs: Inputs,
}

/// A forked child starts anew, since the lock may have been held.
static PROCESS: AtomicPtr<Mutex<Process>> = AtomicPtr::new(std::ptr::null_mut());

thread_local! {
    /// A plain pointer, since programs make calls while their thread's variables are being destroyed.
    static IN_FLIGHT: Cell<*mut InFlight> = const { Cell::new(std::ptr::null_mut()) };
}

pub fn is_on() -> bool {
    Folder::get().is_some()
}

pub fn give_up(why: &str) {
    if let Some(folder) = Folder::get() {
        folder.note_once(Note::Refusal(why.into()));
    }
}

extern "C" fn start_child() {
    PROCESS.store(std::ptr::null_mut(), Ordering::Release);
}

fn lock(folder: &'static Folder) -> MutexGuard<'static, Process> {
    if PROCESS.load(Ordering::Acquire).is_null() {
        let new = Box::into_raw(Box::new(Mutex::new(Process::new(folder))));
        _ = PROCESS.compare_exchange(std::ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
    }
    // SAFETY: it is set now, and never freed.
    unsafe { &*PROCESS.load(Ordering::Acquire) }.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A call that blocks may wait for a callback, and that for another thread, which would wait for the lock.
fn lock_after_callbacks(folder: &'static Folder) -> MutexGuard<'static, Process> {
    let start = Instant::now();
    loop {
        let mut process = lock(folder);
        if process.callbacks.have_ended() {
            return process;
        }
        if start.elapsed() > host_memory::TIME_FOR_A_STREAM {
            process.callbacks.stop_waiting();
            return process;
        }
        drop(process);
        std::thread::sleep(Duration::from_micros(50));
    }
}

/// Says whether [`leave`] must follow.
///
/// # Safety
/// The frame must be that of a valid call to the target.
pub unsafe fn enter(frame: &mut Frame, target: &Target) -> bool {
    let Some(folder) = Folder::get() else { return false };
    if let Some(table) = target.name.strip_prefix(recording::TABLE) {
        folder.note_once(Note::Table(table.split('[').next().unwrap_or_default().into()));
        return false;
    }
    let Some(symbol) = Symbol::named(&target.name).filter(|_| target.form.is_some()) else {
        return !rules::is_left_out(&target.name);
    };
    let only_waits = symbol.form.wait == Wait::Always && symbol.form.work.is_none();
    let may_block = matches!(symbol.form.wait, Wait::Maybe | Wait::Always) && !only_waits;
    let mut process = if may_block { lock_after_callbacks(folder) } else { lock(folder) };
    if process.has_ended || rules::is_left_out(symbol.base()) {
        return false;
    }
    // SAFETY: the caller vouches for the frame, whose slots this fills first.
    let (mut call, inputs) = unsafe {
        frame.gather(symbol.form);
        process.begin(symbol, target.lookup, Values::new(symbol.form.arguments, &frame.slots))
    };
    process.watch_callback(&mut call, frame);
    if let Some(hint) = process.placement.hint_for(&call) {
        frame.integers[Placement::ARGUMENT] = hint;
    }
    let lock = (!only_waits).then_some(process);
    IN_FLIGHT.set(Box::into_raw(Box::new(InFlight { lock, call, inputs })));
    true
}

/// # Safety
/// The frame must be the one that [`enter`] has seen.
pub unsafe fn leave(frame: &Frame, target: &Target, code: i32) {
    let Some(folder) = Folder::get() else { return };
    let in_flight = IN_FLIGHT.replace(std::ptr::null_mut());
    if in_flight.is_null() {
        if code == 0 {
            lock(folder).refuse(&target.name, &rules::why_undescribed(&target.name));
        }
        return;
    }
    // SAFETY: `enter` has made the box, and the caller vouches for the slots.
    unsafe {
        let InFlight { lock: held, call, inputs } = *Box::from_raw(in_flight);
        let values = Values::new(call.symbol.form.arguments, &frame.slots);
        held.unwrap_or_else(|| lock(folder)).end(call, inputs, code, values);
    }
}

//! `--sync`: a wait after each launch, copy and memset, so that the work which faults is the one that reports it.

use crate::journal;
use crate::targets::{Role, Target};
use crate::trampoline::Frame;
use cuda_driver::abi::PER_THREAD_STREAM;
use cuda_driver::description::{Handle, Kind, Shape};
use cuda_driver::{Code, Values};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// That of the library that was loaded first, so a preloaded layer's if it has one.
static STREAM_SYNCHRONIZE: OnceLock<usize> = OnceLock::new();
/// A wait during a capture would break it, even from another thread.
static CAPTURES: AtomicU32 = AtomicU32::new(0);

pub fn consider(export: &Target) {
    if export.name == "cuStreamSynchronize" {
        STREAM_SYNCHRONIZE.get_or_init(|| export.real);
    }
}

/// Waits if that is wanted after this call, and gives the wait's result.
///
/// # Safety
/// The frame must hold the call's arguments in its slots.
#[inline]
pub unsafe fn after(frame: &Frame, target: &Target, code: i32) -> Option<i32> {
    if !journal::get()?.adds_waits {
        return None;
    }
    match (target.role, Code(code)) {
        (Role::BeginsCapture, Code::SUCCESS) => _ = CAPTURES.fetch_add(1, Relaxed),
        (
            Role::EndsCapture,
            Code::SUCCESS | Code::STREAM_CAPTURE_INVALIDATED | Code::STREAM_CAPTURE_UNJOINED,
        ) => _ = CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)),
        _ => {}
    }
    let call = target
        .form
        .as_ref()
        .map(|form| form.call)
        .filter(|call| call.work.is_some_and(|work| work.computes()))?;
    if code != 0 || CAPTURES.load(Relaxed) > 0 {
        return None;
    }
    // SAFETY: the caller vouches for the slots, and the address is that of `cuStreamSynchronize`.
    unsafe {
        let stream = match stream_in(Values::new(call.arguments, &frame.slots)).unwrap_or(0) {
            0 if target.name != call.symbol => PER_THREAD_STREAM,
            stream => stream,
        };
        Some(std::mem::transmute::<usize, extern "C" fn(u64) -> i32>(*STREAM_SYNCHRONIZE.get()?)(stream))
    }
}

fn stream_in(values: Values) -> Option<u64> {
    values.fields().iter().find_map(|field| match (field.kind, field.shape) {
        (Kind::Handle(Handle::Stream), _) => values.number(field, 0),
        (Kind::Structure(structure, None), Shape::Pointer) => {
            // SAFETY: the description says that such a structure lies there.
            stream_in(unsafe { Values::new(structure.fields(0), values.place(field, 0)?) })
        }
        _ => None,
    })
}

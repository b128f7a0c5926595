//! The recorder: the code behind the `libcuda.so.1` that `cuprobe trace` and `cuprobe record` give a program.
//!
//! Every call reaches [`trampoline`] through a stub, which is in a [front](recording::front) for an exported call
//! and in this library for one that was looked up. The trampoline passes registers and stack on unchanged, so no
//! call's signature has to be known. The description is used only to write down what the arguments are.
#![allow(unsafe_code)]

mod added_waits;
mod arguments;
mod callers;
mod capture;
mod clock;
mod exports;
mod journal;
mod pen;
mod repeats;
mod tables;
mod targets;
mod trampoline;

use pen::Pen;
use recording::replay::Lookup;
use std::cell::Cell;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use targets::{Role, Target};
use trampoline::{Frame, Next};

/// One variable, which a call looks up once. Before glibc 2.39, that is slow in a program with many libraries.
pub(crate) struct Local {
    /// The address of the frame of this thread's call in flight, or 0.
    outer_frame: Cell<usize>,
    /// A plain pointer, since programs make calls while their thread's variables are being destroyed.
    pen: Cell<*mut Pen>,
}

thread_local! {
    static LOCAL: Local = const { Local { outer_frame: Cell::new(0), pen: Cell::new(std::ptr::null_mut()) } };
}

/// Runs the recorder's own work, which the program must not notice.
fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the C library gives this thread's own variable.
    unsafe {
        let place = libc::__errno_location();
        let errno = *place;
        let result = work();
        *place = errno;
        result
    }
}

/// What cuprobe has prepared is found beside this library, so it does not matter what a program does to its environment.
fn beside_this_library(name: &str) -> Option<PathBuf> {
    // SAFETY: `dladdr` accepts any address, and names a file that stays loaded. The handle is never closed, so that
    // the stubs and handlers of this library outlive a front that the program unloads.
    let own_path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(beside_this_library as *const _, &mut info) == 0 {
            return None;
        }
        libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        Path::new(OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()))
    };
    Some(own_path.with_file_name(name))
}

/// Runs before each call, and says how to make it.
///
/// # Safety
/// `slot` must be that of a stub, and `frame` must hold the arguments of a valid call to it.
unsafe extern "C" fn enter(frame: &mut Frame, slot: &AtomicUsize) -> Next {
    // SAFETY: the caller vouches for the slot.
    let target = unsafe { exports::target_in(slot) };
    // SAFETY: it has no destructor, so it lasts as long as the thread.
    let local = unsafe { &*LOCAL.with(std::ptr::from_ref) };
    frame.target = target;
    frame.local = local;
    if local.outer_frame.get() == 0 {
        local.outer_frame.set(std::ptr::from_mut(frame).addr());
        // SAFETY: the caller vouches for the arguments.
        frame.is_recorded = unsafe { pen::enter_again(frame, target) };
        if frame.is_recorded {
            return Next::new(target, true);
        }
        local.outer_frame.set(0);
    }
    // SAFETY: as above.
    unsafe { enter_in_full(frame, target, local) }
}

#[inline(never)]
unsafe fn enter_in_full(frame: &mut Frame, target: &Target, local: &Local) -> Next {
    keeping_errno(|| {
        // A layer makes calls of its own while it serves the program's, and those are its own business. The stack
        // grows down. A frame that is not above this one was left by an exception or a longjmp.
        let address = std::ptr::from_mut(frame).addr();
        let is_nested = local.outer_frame.get() > address;
        frame.is_recorded = false;
        if target.role == Role::Dlsym {
            // SAFETY: its second argument is a C string.
            let name = unsafe { text_at(frame.integers[1]) };
            // The next library after the caller's can be found only if the caller stays the same.
            let is_relative = frame.integers[0] == libc::RTLD_NEXT as u64;
            let is_a_call = name.is_some_and(targets::is_a_form_of_a_described_call);
            return Next::new(target, is_a_call && !is_relative);
        }
        if !is_nested {
            local.outer_frame.set(address);
            // SAFETY: the caller vouches for the arguments.
            frame.is_recorded = unsafe {
                if capture::is_on() { capture::enter(frame, target) } else { pen::enter(frame, target) }
            };
            if !frame.is_recorded {
                local.outer_frame.set(0);
            }
        }
        // Even a layer's own look-ups are wrapped, since it may compare them with the exported addresses.
        let gives_functions = target.role == Role::Lookup || (target.role == Role::Table && !is_nested);
        Next::new(target, frame.is_recorded || gives_functions)
    })
}

/// Runs after each call that comes back, before the program goes on.
///
/// # Safety
/// `frame` must be the one that [`enter`] has seen, with the call's result.
unsafe extern "C" fn leave(frame: &mut Frame) {
    // SAFETY: the caller vouches for the frame.
    unsafe {
        if !frame.is_recorded || !pen::leave_as_before(frame, frame.target, frame.results[0] as i32) {
            leave_in_full(frame);
        }
    }
    if frame.is_recorded {
        frame.local.outer_frame.set(0);
    }
}

#[inline(never)]
unsafe fn leave_in_full(frame: &mut Frame) {
    keeping_errno(|| {
        let target = frame.target;
        let code = frame.results[0] as i32;
        let [first, second, third, fourth, ..] = frame.integers;
        // SAFETY: the role says which call it was, and the reference or dlsym's manual says what its arguments are.
        unsafe {
            let is_captured = frame.is_recorded && capture::is_on();
            if is_captured {
                capture::leave(frame, target, code);
            } else if frame.is_recorded {
                let added_wait = added_waits::after(frame, target, code);
                pen::leave(frame, target, code, added_wait);
            }
            match target.role {
                Role::Dlsym => {
                    if let Some(name) = text_at(second) {
                        frame.results[0] = targets::stub_for(name, frame.results[0] as usize) as u64;
                    }
                }
                Role::Lookup if code == 0 => {
                    if let (Some(name), Some(entry)) = (text_at(first), (second as *mut usize).as_mut()) {
                        let lookup = Lookup { version: third as i32, flags: fourth };
                        *entry = targets::stub_for_lookup(name, lookup, *entry, is_captured);
                    }
                }
                Role::Table if code == 0 => {
                    if let (Some(table), Some(id)) =
                        ((first as *mut usize).as_mut(), (second as *const [u8; 4]).as_ref())
                    {
                        *table = tables::in_place_of(*table, u32::from_be_bytes(*id));
                    }
                }
                _ => {}
            }
        }
    })
}

/// # Safety
/// It must be null, or the address of a C string that stays for as long as the result is used.
unsafe fn text_at<'a>(address: u64) -> Option<&'a str> {
    // SAFETY: the caller vouches for it.
    (address != 0).then(|| unsafe { CStr::from_ptr(address as _) })?.to_str().ok()
}

//! Faults in looking calls up. What is looked up leads back into this library, so every other fault reaches it.

use crate::fault::{Effect, FAULT, Kind, fires};
use crate::host::{give, pass_on, text_at};
use crate::real::{self, WRAPPED};
use cuda_driver::abi::*;

/// `call` asks the wrapped library, given a place for the result, the version and the flags.
fn look_up(
    name: *const c_char,
    out: *mut *mut c_void,
    mut version: c_int,
    mut flags: u64,
    call: impl FnOnce(*mut *mut c_void, c_int, u64) -> Code,
) -> Code {
    extern "C" fn do_nothing() -> Code {
        Code::SUCCESS
    }
    let name = text_at(name);
    if name == "cuLaunchKernel" && fires(Kind::HollowEntry, Effect::Yes) {
        return give(out, do_nothing as *mut _);
    }
    if fires(Kind::FixVersion, Effect::Maybe) {
        version = FAULT.number("version").unwrap_or(12000) as c_int;
    }
    if fires(Kind::IgnorePerThread, Effect::Maybe) {
        flags = 0;
    }
    pass_on(out, |entry| call(entry, version, flags), |entry| in_place_of(&name, entry))
}

/// What the caller gets for an entry point of the wrapped library.
fn in_place_of(name: &str, entry: *mut c_void) -> *mut c_void {
    // By its address, since a name and a version do not say which form a library gives.
    let is_it =
        |symbol: &&str| base_name(symbol) == name && !entry.is_null() && WRAPPED.symbol(symbol) == entry;
    match crate::all_symbols().find(is_it) {
        Some(symbol) if FAULT.hides(symbol) => std::ptr::null_mut(),
        Some(symbol) if !matches!(FAULT.kind, Kind::HalfHooked | Kind::HalfReserved) => {
            crate::wrapper_of(symbol)
        }
        _ => entry,
    }
}

pub fn cuGetProcAddress(name: *const c_char, out: *mut *mut c_void, version: c_int, flags: u64) -> Code {
    look_up(name, out, version, flags, |entry, version, flags| {
        real::cuGetProcAddress(name, entry, version, flags)
    })
}

pub fn cuGetProcAddress_v2(
    name: *const c_char,
    out: *mut *mut c_void,
    version: c_int,
    flags: u64,
    status: *mut c_int,
) -> Code {
    look_up(name, out, version, flags, |entry, version, flags| {
        real::cuGetProcAddress_v2(name, entry, version, flags, status)
    })
}

/// `half-hooked`: a limit on memory that only the exported symbol knows of.
pub fn cuDeviceTotalMem_v2(out: *mut usize, device: CUdevice) -> Code {
    let limit = |bytes| if fires(Kind::HalfHooked, Effect::Maybe) { bytes / 2 } else { bytes };
    pass_on(out, |bytes| real::cuDeviceTotalMem_v2(bytes, device), limit)
}

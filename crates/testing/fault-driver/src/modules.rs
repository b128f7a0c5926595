//! Faults in loading and finding code.

use crate::fault::{Effect, FAULT, Kind, fires, lock};
use crate::real;
use probe_core::driver::abi::*;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

/// Every function that has been looked up, with its name.
static FUNCTIONS: Mutex<Vec<(usize, String)>> = Mutex::new(Vec::new());
/// A module that should have been unloaded.
static KEPT: Mutex<Option<usize>> = Mutex::new(None);

fn text_at(start: *const c_char) -> String {
    // SAFETY: names and PTX are C strings, and a cubin has a zero byte within its header.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

/// Whether the fault is for all kernels, or `kernel=` names this one.
pub fn is_targeted(function: CUfunction) -> bool {
    let name_is = |wanted| {
        lock(&FUNCTIONS)
            .iter()
            .rfind(|known| known.0 == function as usize)
            .is_some_and(|known| known.1 == wanted)
    };
    FAULT.text("kernel").is_none_or(name_is)
}

pub fn cuModuleLoadData(module: *mut CUmodule, image: *const c_void) -> Code {
    if let Some(kept) = lock(&KEPT).take() {
        // SAFETY: the API demands that the caller's result pointer is valid.
        unsafe { module.write(kept as _) };
        return Code::SUCCESS;
    }
    match FAULT.text("find").map(|find| (find, text_at(image.cast()))) {
        Some((find, ptx)) if ptx.contains(find) && fires(Kind::RewritePtx, Effect::Yes) => {
            let rewritten =
                CString::new(ptx.replace(find, FAULT.text("put").unwrap_or("//"))).unwrap_or_default();
            real::cuModuleLoadData(module, rewritten.into_raw().cast())
        }
        _ => real::cuModuleLoadData(module, image),
    }
}

pub fn cuModuleUnload(module: CUmodule) -> Code {
    if fires(Kind::KeepModule, Effect::Maybe) {
        *lock(&KEPT) = Some(module as usize);
        return Code::SUCCESS;
    }
    real::cuModuleUnload(module)
}

pub fn cuModuleGetFunction(out: *mut CUfunction, module: CUmodule, name: *const c_char) -> Code {
    let mut function = std::ptr::null_mut();
    let code = real::cuModuleGetFunction(&mut function, module, name);
    let (name, mut functions) = (text_at(name), lock(&FUNCTIONS));
    match functions.iter().find(|known| known.1 == name) {
        Some(namesake) if fires(Kind::ConfuseKernels, Effect::Maybe) => function = namesake.0 as _,
        _ => functions.push((function as usize, name)),
    }
    // SAFETY: the API demands that the caller's result pointer is valid.
    unsafe { out.write(function) };
    code
}

/// Entry points come from the wrapped library, so no other fault reaches them.
pub fn cuGetProcAddress(name: *const c_char, entry: *mut *mut c_void, version: c_int, flags: u64) -> Code {
    extern "C" fn do_nothing() -> Code {
        Code::SUCCESS
    }
    if text_at(name) == "cuLaunchKernel" && fires(Kind::HollowEntry, Effect::Yes) {
        // SAFETY: the API demands that the caller's result pointer is valid.
        unsafe { entry.write(do_nothing as *mut _) };
        return Code::SUCCESS;
    }
    real::cuGetProcAddress(name, entry, version, flags)
}

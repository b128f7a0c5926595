//! Faults in loading and finding code.

use crate::fault::{Effect, FAULT, Kind, fires, lock};
use crate::host::{give, host, pass_on, text_at};
use crate::real;
use cuda_driver::abi::*;
use std::ffi::CString;
use std::sync::Mutex;

/// How the wrapper starts that the CUDA runtime puts round a fatbin.
const FATBIN_WRAPPER: [u8; 4] = 0x466243b1_u32.to_le_bytes();

/// Every function that has been looked up, with its name.
static FUNCTIONS: Mutex<Vec<(usize, String)>> = Mutex::new(Vec::new());
/// A module or library that should have been unloaded.
static KEPT: Mutex<Option<usize>> = Mutex::new(None);

fn name_of(function: CUfunction) -> Option<String> {
    lock(&FUNCTIONS).iter().rfind(|known| known.0 == function as usize).map(|known| known.1.clone())
}

/// Whether the fault is for all kernels, or `kernel=` names this one.
pub fn is_targeted(function: CUfunction) -> bool {
    FAULT.text("kernel").is_none_or(|wanted| name_of(function).is_some_and(|name| name == wanted))
}

fn load<T>(module: *mut *mut T, image: *const c_void, call: impl FnOnce(*const c_void) -> Code) -> Code {
    if let Some(kept) = lock(&KEPT).take() {
        return give(module, kept as _);
    }
    if host(image as usize, 4) == FATBIN_WRAPPER && fires(Kind::RefuseWrapper, Effect::Yes) {
        return Code::INVALID_IMAGE;
    }
    match FAULT.text("find").map(|find| (find, text_at(image.cast()))) {
        Some((find, ptx)) if ptx.contains(find) && fires(Kind::RewritePtx, Effect::Yes) => {
            let rewritten =
                CString::new(ptx.replace(find, FAULT.text("put").unwrap_or("//"))).unwrap_or_default();
            call(rewritten.into_raw().cast())
        }
        _ => call(image),
    }
}

fn unload<T>(module: *mut T, call: fn(*mut T) -> Code) -> Code {
    if fires(Kind::KeepModule, Effect::Maybe) {
        *lock(&KEPT) = Some(module as usize);
        return Code::SUCCESS;
    }
    call(module)
}

fn look_up<T>(out: *mut *mut T, name: String, call: impl FnOnce(*mut *mut T) -> Code) -> Code {
    pass_on(out, call, |function| {
        let mut functions = lock(&FUNCTIONS);
        if let Some(namesake) = functions.iter().find(|known| known.1 == name)
            && fires(Kind::ConfuseKernels, Effect::Maybe)
        {
            return namesake.0 as _;
        }
        functions.push((function as usize, name));
        function
    })
}

pub fn cuModuleLoadData(module: *mut CUmodule, image: *const c_void) -> Code {
    load(module, image, |image| real::cuModuleLoadData(module, image))
}

pub fn cuLibraryLoadData(
    library: *mut sys::CUlibrary,
    image: *const c_void,
    jit_options: *mut c_int,
    jit_values: *mut *mut c_void,
    jit_count: u32,
    options: *mut c_int,
    values: *mut *mut c_void,
    count: u32,
) -> Code {
    load(library, image, |image| {
        real::cuLibraryLoadData(library, image, jit_options, jit_values, jit_count, options, values, count)
    })
}

pub fn cuModuleUnload(module: CUmodule) -> Code {
    unload(module, real::cuModuleUnload)
}

pub fn cuLibraryUnload(library: sys::CUlibrary) -> Code {
    unload(library, real::cuLibraryUnload)
}

pub fn cuModuleGetFunction(out: *mut CUfunction, module: CUmodule, name: *const c_char) -> Code {
    look_up(out, text_at(name), |function| real::cuModuleGetFunction(function, module, name))
}

pub fn cuLibraryGetKernel(out: *mut sys::CUkernel, library: sys::CUlibrary, name: *const c_char) -> Code {
    look_up(out, text_at(name), |kernel| real::cuLibraryGetKernel(kernel, library, name))
}

/// The function goes by its kernel's name.
pub fn cuKernelGetFunction(out: *mut CUfunction, kernel: sys::CUkernel) -> Code {
    let remember_name = |function: CUfunction| {
        if let Some(name) = name_of(kernel.cast()) {
            lock(&FUNCTIONS).push((function as usize, name));
        }
        function
    };
    pass_on(out, |function| real::cuKernelGetFunction(function, kernel), remember_name)
}

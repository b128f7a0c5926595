//! Faults in the state of contexts.

use crate::fault::{Effect, Kind, fires, lock};
use crate::host::give;
use crate::real;
use cuda_driver::abi::*;
use std::sync::Mutex;

/// The context that any thread has last made current.
static LATEST: Mutex<usize> = Mutex::new(0);

pub fn cuCtxSetCurrent(context: CUcontext) -> Code {
    *lock(&LATEST) = context as usize;
    real::cuCtxSetCurrent(context)
}

pub fn cuCtxGetCurrent(context: *mut CUcontext) -> Code {
    if fires(Kind::ShareContext, Effect::Maybe) {
        return give(context, *lock(&LATEST) as _);
    }
    real::cuCtxGetCurrent(context)
}

pub fn cuDevicePrimaryCtxRelease_v2(device: CUdevice) -> Code {
    if fires(Kind::ForgetRetains, Effect::Maybe) {
        real::cuDevicePrimaryCtxRelease_v2(device);
    }
    real::cuDevicePrimaryCtxRelease_v2(device)
}

pub fn cuDevicePrimaryCtxGetState(device: CUdevice, flags: *mut u32, is_active: *mut c_int) -> Code {
    let code = real::cuDevicePrimaryCtxGetState(device, flags, is_active);
    if fires(Kind::AlwaysActive, Effect::Maybe) { give(is_active, 1) } else { code }
}

//! Faults in when work runs.

use crate::fault::{Effect, Kind, fires, lock};
use crate::real;
use probe_core::driver::abi::*;
use std::sync::Mutex;

/// The latest graph launch, with its stream.
static LAUNCHED: Mutex<Option<(usize, usize)>> = Mutex::new(None);

pub fn cuStreamCreate(stream: *mut CUstream, flags: u32) -> Code {
    const NON_BLOCKING: u32 = 1;
    real::cuStreamCreate(
        stream,
        if fires(Kind::UnblockStreams, Effect::Maybe) { NON_BLOCKING } else { flags },
    )
}

pub fn cuLaunchHostFunc(stream: CUstream, function: CUhostFn, data: *mut c_void) -> Code {
    let Some(early) = function.filter(|_| fires(Kind::EarlyCallback, Effect::Maybe)) else {
        return real::cuLaunchHostFunc(stream, function, data);
    };
    // SAFETY: this is the caller's function with the caller's argument.
    unsafe { early(data) };
    Code::SUCCESS
}

pub fn cuGraphLaunch(exec: CUgraphExec, stream: CUstream) -> Code {
    *lock(&LAUNCHED) = Some((exec as usize, stream as usize));
    real::cuGraphLaunch(exec, stream)
}

/// `replay-graph`: the next context sync runs the latest graph once more.
pub fn cuCtxSynchronize() -> Code {
    if let Some((exec, stream)) = lock(&LAUNCHED).take().filter(|_| fires(Kind::ReplayGraph, Effect::Maybe)) {
        real::cuGraphLaunch(exec as _, stream as _);
    }
    real::cuCtxSynchronize()
}

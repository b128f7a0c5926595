//! Faults in when work runs.

use crate::circumstances::past;
use crate::fault::{Effect, FAULT, Kind, fires, lock};
use crate::host::pass_on;
use crate::real;
use cuda_driver::abi::*;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// The latest graph launch, with its stream.
static LAUNCHED: Mutex<Option<(usize, usize)>> = Mutex::new(None);
static LATEST_ARGUMENT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

pub fn cuStreamCreate(stream: *mut CUstream, flags: u32) -> Code {
    let flags = if fires(Kind::UnblockStreams, Effect::Maybe) { real::NON_BLOCKING } else { flags };
    real::cuStreamCreate(stream, flags)
}

pub fn cuLaunchHostFunc(stream: CUstream, function: CUhostFn, data: *mut c_void) -> Code {
    if let Some(function) = function.filter(|_| fires(Kind::ShareArgument, Effect::Maybe)) {
        LATEST_ARGUMENT.store(data, Relaxed);
        return real::cuLaunchHostFunc(stream, Some(call_with_latest_argument), function as *mut c_void);
    }
    if let Some(function) = function.filter(|_| fires(Kind::DetachCallback, Effect::Maybe)) {
        let callback = Box::into_raw(Box::new((function, data as usize)));
        return real::cuLaunchHostFunc(stream, Some(start_in_own_thread), callback.cast());
    }
    let Some(early) = function.filter(|_| fires(Kind::EarlyCallback, Effect::Maybe)) else {
        return real::cuLaunchHostFunc(stream, function, data);
    };
    // SAFETY: this is the caller's function with the caller's argument.
    unsafe { early(data) };
    Code::SUCCESS
}

/// `share-argument`. It is sound only while all callbacks are of one function.
unsafe extern "C" fn call_with_latest_argument(function: *mut c_void) {
    // SAFETY: this is the caller's function, with an argument that the caller gave.
    unsafe {
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut c_void)>(function)(
            LATEST_ARGUMENT.load(Relaxed),
        )
    }
}

/// `detach-callback`: the stream goes on once the callback has started.
unsafe extern "C" fn start_in_own_thread(callback: *mut c_void) {
    // SAFETY: this is the pair that was leaked above.
    let (function, data) = unsafe { *callback.cast::<(unsafe extern "C" fn(*mut c_void), usize)>() };
    // SAFETY: this is the caller's function with the caller's argument.
    std::thread::spawn(move || unsafe { function(data as _) });
}

/// `impatient-wait`: whether to give up, since the work is still not done after `delay_ms`.
fn gives_up(is_busy: &dyn Fn() -> bool) -> bool {
    if FAULT.kind != Kind::ImpatientWait {
        return false;
    }
    let deadline = Instant::now() + FAULT.milliseconds("delay_ms").unwrap_or(Duration::from_millis(300));
    while is_busy() {
        if Instant::now() > deadline {
            return fires(Kind::ImpatientWait, Effect::Maybe);
        }
        std::thread::sleep(Duration::from_micros(50));
    }
    false
}

fn is_busy(stream: CUstream) -> bool {
    real::cuStreamQuery(stream) == Code::NOT_READY
}

pub fn cuStreamSynchronize(stream: CUstream) -> Code {
    if gives_up(&|| is_busy(stream)) { Code::SUCCESS } else { real::cuStreamSynchronize(stream) }
}

pub fn cuEventSynchronize(event: CUevent) -> Code {
    if gives_up(&|| real::cuEventQuery(event) == Code::NOT_READY) {
        Code::SUCCESS
    } else {
        real::cuEventSynchronize(event)
    }
}

pub fn cuStreamWaitValue64_v2(stream: CUstream, address: u64, value: u64, flags: u32) -> Code {
    if fires(Kind::NarrowWait, Effect::Maybe) {
        return real::cuStreamWaitValue32_v2(stream, address, value as u32, flags);
    }
    real::cuStreamWaitValue64_v2(stream, address, value, flags)
}

/// `eager-capture`: what has been captured runs once, unasked.
pub fn cuStreamEndCapture(stream: CUstream, out: *mut CUgraph) -> Code {
    let run_once = |graph| {
        let mut exec = null_mut();
        if fires(Kind::EagerCapture, Effect::Maybe)
            && real::cuGraphInstantiateWithFlags(&mut exec, graph, 0) == Code::SUCCESS
        {
            real::cuGraphLaunch(exec, stream);
        }
        graph
    };
    pass_on(out, |graph| real::cuStreamEndCapture(stream, graph), run_once)
}

pub fn cuGraphLaunch(exec: CUgraphExec, stream: CUstream) -> Code {
    if fires(Kind::DoubleGraph, Effect::Maybe) {
        real::cuGraphLaunch(exec, stream);
    }
    *lock(&LAUNCHED) = Some((exec as usize, stream as usize));
    real::cuGraphLaunch(exec, stream)
}

pub fn cuCtxSynchronize() -> Code {
    synchronize_context(real::cuCtxSynchronize)
}

pub fn cuCtxSynchronize_v2(context: CUcontext) -> Code {
    synchronize_context(|| real::cuCtxSynchronize_v2(context))
}

/// `replay-graph`: the next context sync runs the latest graph once more.
fn synchronize_context(call: impl FnOnce() -> Code) -> Code {
    if let Some((exec, stream)) = lock(&LAUNCHED).take().filter(|_| fires(Kind::ReplayGraph, Effect::Maybe)) {
        real::cuGraphLaunch(exec as _, stream as _);
    }
    let any_is_busy = || past().streams.keys().chain(&[0]).any(|&stream| is_busy(stream as _));
    if gives_up(&any_is_busy) { Code::SUCCESS } else { call() }
}

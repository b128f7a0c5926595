//! Faults in copies and memsets. All but `overrun-upload` stay within the range that the caller named.

use crate::circumstances::{Circumstance, past};
use crate::fault::{Effect, FAULT, Kind, fires, lock, log, log_change, strikes};
use crate::host::host;
use crate::overtaking::Lane;
use crate::{memory, real};
use cuda_driver::abi::sys::CUDA_MEMCPY2D;
use cuda_driver::abi::*;
use cuda_driver::description::{Call, Wait};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

const UPLOADS: [Kind; 5] =
    [Kind::LoseUpload, Kind::TruncateUpload, Kind::MisplaceUpload, Kind::CorruptUpload, Kind::EagerUpload];
const READBACKS: [Kind; 6] = [
    Kind::LoseReadback,
    Kind::TruncateReadback,
    Kind::MisplaceReadback,
    Kind::CorruptReadback,
    Kind::StaleReadback,
    Kind::ZeroReadback,
];

fn device_holds(address: u64, wanted: &[u8]) -> bool {
    let mut held = vec![0u8; wanted.len()];
    real::cuMemcpyDtoH_v2(held.as_mut_ptr().cast(), address, held.len()) == Code::SUCCESS && held == wanted
}

/// `stream` is `None` for a blocking copy.
fn upload(to: u64, from: usize, bytes: usize, stream: Option<CUstream>) -> Code {
    let to = memory::wrapped(to);
    let copy = |data: &[u8]| match stream {
        Some(stream) => real::cuMemcpyHtoDAsync_v2(to, data.as_ptr().cast(), data.len(), stream),
        None => real::cuMemcpyHtoD_v2(to, data.as_ptr().cast(), data.len()),
    };
    if fires(Kind::ScribbleSource, Effect::Yes) {
        host(from, bytes)[bytes / 2] ^= 0x40;
    }
    let data = &*host(from, bytes);
    if let Some(dead) = memory::dead_contents(from, bytes) {
        return copy(dead);
    }
    if !bytes.is_multiple_of(4) && fires(Kind::OverrunUpload, Effect::Yes) {
        return copy(&[data, &[0xee; 3][..4 - bytes % 4]].concat());
    }
    if let Some(stream) = stream.filter(|_| !past().has_allocation_at(from as u64))
        && fires(Kind::LazyUpload, Effect::Maybe)
    {
        return upload_lazily(to, from, bytes, stream);
    }
    let Some(kind) = strikes(&UPLOADS) else { return copy(data) };
    // Leaked, because a captured copy reads it at each replay.
    let damaged = data.to_vec().leak();
    match kind {
        Kind::MisplaceUpload => damaged.rotate_left(bytes / 2),
        Kind::CorruptUpload => damaged[bytes / 3] ^= 4,
        _ => {}
    }
    let kept = match kind {
        Kind::LoseUpload => 0,
        Kind::TruncateUpload => bytes / 2,
        _ => bytes,
    };
    match kind {
        Kind::EagerUpload => log(Effect::Maybe),
        // Looking would wait for the stream, so a queued copy is taken to matter.
        _ if kept < bytes => log_change(stream.is_some() || !device_holds(to + kept as u64, &data[kept..])),
        _ => log_change(damaged != data),
    }
    if kept == 0 { Code::SUCCESS } else { copy(&damaged[..kept]) }
}

/// Reads pageable memory only when the stream gets there.
fn upload_lazily(to: u64, from: usize, bytes: usize, stream: CUstream) -> Code {
    let mut staging = std::ptr::null_mut();
    real::cuMemHostAlloc(&mut staging, bytes, 0);
    let address = staging as usize;
    run_in(stream, move || host(address, bytes).copy_from_slice(host(from, bytes)));
    real::cuMemcpyHtoDAsync_v2(to, staging, bytes, stream)
}

/// `blocking-copies`: an async copy returns only when it is done. That is allowed, so it has no effect by itself.
fn maybe_blocking(code: Code, stream: CUstream) -> Code {
    if !past().is_capturing && fires(Kind::BlockingCopies, Effect::No) {
        real::cuStreamSynchronize(stream);
    }
    code
}

fn readback(to: usize, from: u64, bytes: usize, stream: Option<CUstream>) -> Code {
    let from = memory::wrapped(from);
    let copy = |bytes| match stream {
        Some(stream) => real::cuMemcpyDtoHAsync_v2(to as _, from, bytes, stream),
        None => real::cuMemcpyDtoH_v2(to as _, from, bytes),
    };
    if stream.is_none() && fires(Kind::LateReadback, Effect::Maybe) {
        let mut data = vec![0u8; bytes];
        let code = real::cuMemcpyDtoH_v2(data.as_mut_ptr().cast(), from, bytes);
        std::thread::spawn(move || {
            std::thread::sleep(FAULT.milliseconds("delay_ms").unwrap_or(Duration::from_millis(1)));
            host(to, bytes).copy_from_slice(&data);
        });
        return code;
    }
    if stream.is_some() && fires(Kind::HastyReadback, Effect::Maybe) {
        lock(&UNDELIVERED).push((to, from, bytes));
        return Code::SUCCESS;
    }
    let fault = strikes(&READBACKS);
    if let Some(kind @ (Kind::LoseReadback | Kind::TruncateReadback)) = fault {
        log(Effect::Yes);
        return if kind == Kind::LoseReadback || bytes < 2 { Code::SUCCESS } else { copy(bytes / 2) };
    }
    let code = copy(bytes);
    let damage = move || damage_readback(fault, from, host(to, bytes));
    match stream {
        _ if fault.is_none() && FAULT.kind != Kind::StaleReadback => {}
        Some(stream) => run_in(stream, damage),
        None => damage(),
    }
    code
}

/// `hasty-readback`: the target, source and size of the downloads that have been asked for.
static UNDELIVERED: Mutex<Vec<(usize, u64, usize)>> = Mutex::new(Vec::new());

/// After any sync, makes those downloads at once, whatever their streams are doing.
pub fn deliver_after(call: &Call) {
    if FAULT.kind != Kind::HastyReadback || call.wait != Wait::Always || call.work.is_some() {
        return;
    }
    let lane = Lane::new();
    for (to, from, bytes) in lock(&UNDELIVERED).drain(..) {
        real::cuMemcpyDtoHAsync_v2(to as _, from, bytes, lane.stream());
    }
    real::cuStreamSynchronize(lane.stream());
}

fn damage_readback(fault: Option<Kind>, from: u64, data: &mut [u8]) {
    /// What the program last received from each range.
    static RECEIVED: Mutex<BTreeMap<(u64, usize), Vec<u8>>> = Mutex::new(BTreeMap::new());
    let (right, range) = (data.to_vec(), (from, data.len()));
    match fault {
        Some(Kind::MisplaceReadback) => data.rotate_left(range.1 / 2),
        Some(Kind::CorruptReadback) => data[range.1 / 3] ^= 4,
        Some(Kind::ZeroReadback) => data.fill(0),
        Some(_) => data.copy_from_slice(lock(&RECEIVED).entry(range).or_insert_with(|| right.clone())),
        None => return drop(lock(&RECEIVED).insert(range, right)),
    }
    log_change(data != right);
}

fn run_in<F: Fn()>(stream: CUstream, action: F) {
    unsafe extern "C" fn call<F: Fn()>(action: *mut c_void) {
        // SAFETY: this is the `F` that was leaked below.
        unsafe { (*action.cast::<F>())() }
    }
    real::cuLaunchHostFunc(stream, Some(call::<F>), Box::into_raw(Box::new(action)).cast());
}

pub fn cuMemcpyHtoD_v2(to: u64, from: *const c_void, bytes: usize) -> Code {
    upload(to, from as usize, bytes, None)
}

pub fn cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: CUstream) -> Code {
    maybe_blocking(upload(to, from as usize, bytes, Some(stream)), stream)
}

pub fn cuMemcpyDtoH_v2(to: *mut c_void, from: u64, bytes: usize) -> Code {
    readback(to as usize, from, bytes, None)
}

pub fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: CUstream) -> Code {
    maybe_blocking(readback(to as usize, from, bytes, Some(stream)), stream)
}

/// How many of `count` units a copy or memset still handles.
fn surviving(count: usize, lose: Kind, truncate: Kind) -> usize {
    strikes(&[lose, truncate]).map_or(count, |kind| if kind == lose { 0 } else { count / 2 })
}

fn copy_on_device(count: usize, copy: impl FnOnce(usize) -> Code) -> Code {
    let kept = surviving(count, Kind::LoseCopy, Kind::TruncateCopy);
    if kept < count {
        log(Effect::Yes);
    }
    if kept == 0 { Code::SUCCESS } else { copy(kept) }
}

pub fn cuMemcpyDtoD_v2(to: u64, from: u64, bytes: usize) -> Code {
    copy_on_device(bytes, |bytes| real::cuMemcpyDtoD_v2(to, from, bytes))
}

pub fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: CUstream) -> Code {
    copy_on_device(bytes, |bytes| real::cuMemcpyDtoDAsync_v2(to, from, bytes, stream))
}

pub fn cuMemcpy2DUnaligned_v2(copy: *const CUDA_MEMCPY2D) -> Code {
    // SAFETY: the API demands a whole description.
    let copy = unsafe { *copy };
    copy_on_device(copy.Height, |rows| real::cuMemcpy2DUnaligned_v2(&CUDA_MEMCPY2D { Height: rows, ..copy }))
}

fn memset(to: u64, value: &[u8], count: usize, set: impl FnOnce(usize) -> Code) -> Code {
    let kept = surviving(count, Kind::LoseMemset, Kind::TruncateMemset);
    if kept < count {
        // Looking would wait for the stream, so a queued memset is taken to matter.
        log_change(
            Circumstance::Async.holds()
                || !device_holds(to + (kept * value.len()) as u64, &value.repeat(count - kept)),
        );
    }
    if kept == 0 { Code::SUCCESS } else { set(kept) }
}

pub fn cuMemsetD8_v2(to: u64, value: u8, count: usize) -> Code {
    memset(to, &[value], count, |count| real::cuMemsetD8_v2(to, value, count))
}

pub fn cuMemsetD16_v2(to: u64, value: u16, count: usize) -> Code {
    memset(to, &value.to_ne_bytes(), count, |count| real::cuMemsetD16_v2(to, value, count))
}

pub fn cuMemsetD32_v2(to: u64, value: u32, count: usize) -> Code {
    memset(to, &value.to_ne_bytes(), count, |count| real::cuMemsetD32_v2(to, value, count))
}

pub fn cuMemsetD8Async(to: u64, value: u8, count: usize, stream: CUstream) -> Code {
    memset(to, &[value], count, |count| real::cuMemsetD8Async(to, value, count, stream))
}

pub fn cuMemsetD16Async(to: u64, value: u16, count: usize, stream: CUstream) -> Code {
    memset(to, &value.to_ne_bytes(), count, |count| real::cuMemsetD16Async(to, value, count, stream))
}

pub fn cuMemsetD32Async(to: u64, value: u32, count: usize, stream: CUstream) -> Code {
    memset(to, &value.to_ne_bytes(), count, |count| real::cuMemsetD32Async(to, value, count, stream))
}

//! Copies, memsets, and the values that a stream writes or waits for.
//!
//! As on a GPU, a call is done with pageable memory when it returns. Only pinned memory is used later.

use crate::api::{Handle, Result, ensure};
use crate::queue::Fence;
use crate::region::Kind;
use crate::settings::supported;
use crate::state::in_context;
use crate::stream::wait_for;
use cuda_driver::abi::sys::CUDA_MEMCPY2D;
use cuda_driver::abi::sys::CUmemorytype::CU_MEMORYTYPE_HOST;
use cuda_driver::{Attribute, Code};
use std::sync::Arc;
use std::time::Duration;

fn transfer(to: u64, from: u64, bytes: usize) {
    // SAFETY: device ranges were checked when the work was queued; the caller vouches for host ranges.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) }
}

/// Queues `work` if every one of the device ranges is valid.
fn queue(stream: Handle, ranges: &[(u64, usize)], work: impl Fn() + Send + Sync + 'static) -> Result<Fence> {
    let mut state = in_context()?;
    for &(start, bytes) in ranges {
        state.kind_of(start, bytes)?;
    }
    state.enqueue(stream, Arc::new(work))
}

fn is_pageable(host: u64, bytes: usize) -> Result<bool> {
    ensure(host != 0, Code::INVALID_VALUE)?;
    Ok(in_context()?.kind_of(host, bytes).is_err())
}

fn blocking_upload(to: u64, from: u64, bytes: usize) -> Result {
    ensure(from != 0, Code::INVALID_VALUE)?;
    wait_for(&[queue(0, &[(to, bytes)], move || transfer(to, from, bytes))?])
}

fn upload(to: u64, from: u64, bytes: usize, stream: Handle) -> Result<Fence> {
    if !is_pageable(from, bytes)? {
        return queue(stream, &[(to, bytes)], move || transfer(to, from, bytes));
    }
    let mut staged = vec![0u8; bytes];
    transfer(staged.as_mut_ptr() as u64, from, bytes);
    queue(stream, &[(to, bytes)], move || transfer(to, staged.as_ptr() as u64, bytes))
}

fn download(to: u64, from: u64, bytes: usize, stream: Handle, blocking: bool) -> Result {
    let waits = is_pageable(to, bytes)? || blocking;
    let done = queue(stream, &[(from, bytes)], move || transfer(to, from, bytes))?;
    if waits { wait_for(&[done]) } else { Ok(()) }
}

fn on_device(to: u64, from: u64, bytes: usize, stream: Handle) -> Result {
    queue(stream, &[(to, bytes), (from, bytes)], move || transfer(to, from, bytes)).map(drop)
}

fn generic(to: u64, from: u64, bytes: usize, stream: Option<Handle>) -> Result {
    supported(Attribute::UNIFIED_ADDRESSING)?;
    by_direction(to, from, bytes, stream)
}

/// Works the direction out from the addresses. `stream` is `None` for the blocking call.
fn by_direction(to: u64, from: u64, bytes: usize, stream: Option<Handle>) -> Result {
    let is_host = |address| {
        in_context()
            .map(|state| matches!(state.kind_of(address, 1), Err(_) | Ok(Kind::Pinned | Kind::Registered)))
    };
    match (is_host(from)?, is_host(to)?, stream) {
        (true, true, _) => wait_for(&[queue(stream.unwrap_or(0), &[], move || transfer(to, from, bytes))?]),
        (true, false, None) => blocking_upload(to, from, bytes),
        (true, false, Some(stream)) => upload(to, from, bytes, stream).map(drop),
        (false, true, _) => download(to, from, bytes, stream.unwrap_or(0), stream.is_none()),
        (false, false, _) => on_device(to, from, bytes, stream.unwrap_or(0)),
    }
}

fn memset<const WIDTH: usize>(to: u64, value: [u8; WIDTH], count: usize, stream: Handle) -> Result {
    ensure(to.is_multiple_of(WIDTH as u64), Code::INVALID_VALUE)?;
    let bytes = count * WIDTH;
    queue(stream, &[(to, bytes)], move || fill(to, &value, count)).map(drop)
}

pub fn fill(to: u64, value: &[u8], count: usize) {
    transfer(to, value.repeat(count).as_ptr() as u64, count * value.len());
}

/// Probes wait only for an equal value.
fn wait_for_value<const WIDTH: usize>(stream: Handle, address: u64, value: [u8; WIDTH]) -> Result {
    let is_there = move || {
        let mut seen = [0; WIDTH];
        transfer(seen.as_mut_ptr() as u64, std::hint::black_box(address), WIDTH);
        seen == value
    };
    let wait = move || {
        while !is_there() {
            std::thread::sleep(Duration::from_micros(200));
        }
    };
    queue(stream, &[(address, WIDTH)], wait).map(drop)
}

export! {
    fn cuMemcpyHtoD_v2(to: u64, from: u64, bytes: usize) { blocking_upload(to, from, bytes) }
    fn cuMemcpyDtoH_v2(to: u64, from: u64, bytes: usize) { download(to, from, bytes, 0, true) }
    fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) { upload(to, from, bytes, stream).map(drop) }
    fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) { download(to, from, bytes, stream, false) }
    fn cuMemcpyDtoD_v2(to: u64, from: u64, bytes: usize) { on_device(to, from, bytes, 0) }
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) { on_device(to, from, bytes, stream) }
    fn cuMemcpy(to: u64, from: u64, bytes: usize) { generic(to, from, bytes, None) }
    fn cuMemcpyAsync(to: u64, from: u64, bytes: usize, stream: Handle) { generic(to, from, bytes, Some(stream)) }
    fn cuMemcpyPeer(to: u64, _to_context: Handle, from: u64, _from_context: Handle, bytes: usize) { on_device(to, from, bytes, 0) }
    fn cuMemcpyPeerAsync(to: u64, _to_context: Handle, from: u64, _from_context: Handle, bytes: usize, stream: Handle) {
        on_device(to, from, bytes, stream)
    }
    fn cuMemcpy2DUnaligned_v2(copy: Option<&CUDA_MEMCPY2D>) {
        let copy = copy.ok_or(Code::INVALID_VALUE)?;
        let to = if copy.dstMemoryType == CU_MEMORYTYPE_HOST { copy.dstHost as u64 } else { copy.dstDevice };
        let from = if copy.srcMemoryType == CU_MEMORYTYPE_HOST { copy.srcHost as u64 } else { copy.srcDevice };
        for row in 0..copy.Height {
            let to = to + ((copy.dstY + row) * copy.dstPitch + copy.dstXInBytes) as u64;
            let from = from + ((copy.srcY + row) * copy.srcPitch + copy.srcXInBytes) as u64;
            by_direction(to, from, copy.WidthInBytes, None)?;
        }
        Ok(())
    }
    fn cuMemsetD8_v2(to: u64, value: u8, count: usize) { memset(to, [value], count, 0) }
    fn cuMemsetD16_v2(to: u64, value: u16, count: usize) { memset(to, value.to_ne_bytes(), count, 0) }
    fn cuMemsetD32_v2(to: u64, value: u32, count: usize) { memset(to, value.to_ne_bytes(), count, 0) }
    fn cuMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle) { memset(to, [value], count, stream) }
    fn cuMemsetD16Async(to: u64, value: u16, count: usize, stream: Handle) { memset(to, value.to_ne_bytes(), count, stream) }
    fn cuMemsetD32Async(to: u64, value: u32, count: usize, stream: Handle) { memset(to, value.to_ne_bytes(), count, stream) }
    fn cuStreamWriteValue32_v2(stream: Handle, to: u64, value: u32, _flags: u32) { memset(to, value.to_ne_bytes(), 1, stream) }
    fn cuStreamWriteValue64_v2(stream: Handle, to: u64, value: u64, _flags: u32) { memset(to, value.to_ne_bytes(), 1, stream) }
    fn cuStreamWaitValue32_v2(stream: Handle, address: u64, value: u32, _flags: u32) { wait_for_value(stream, address, value.to_ne_bytes()) }
    fn cuStreamWaitValue64_v2(stream: Handle, address: u64, value: u64, _flags: u32) { wait_for_value(stream, address, value.to_ne_bytes()) }
}

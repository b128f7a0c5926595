//! Copies and memsets. As on a GPU, only those with pinned memory leave the host buffer in use.

use crate::api::{Handle, Result, ensure};
use crate::queue::Fence;
use crate::state::in_context;
use crate::stream::wait_for;
use probe_core::driver::Code;
use probe_core::driver::abi::CUDA_MEMCPY2D;
use std::sync::Arc;

fn transfer(to: u64, from: u64, bytes: usize) {
    // SAFETY: device ranges were checked when the work was queued; the caller vouches for host ranges.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes) }
}

/// Queues `work` if every one of the device ranges is valid.
fn queue(stream: Handle, ranges: &[(u64, usize)], work: impl Fn() + Send + Sync + 'static) -> Result<Fence> {
    let mut state = in_context()?;
    ranges.iter().try_for_each(|&(start, bytes)| state.kind_of(start, bytes).map(drop))?;
    state.enqueue(stream, Arc::new(work))
}

fn is_pageable(host: u64, bytes: usize) -> Result<bool> {
    ensure(host != 0, Code::INVALID_VALUE)?;
    Ok(in_context()?.kind_of(host, bytes).is_err())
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

fn memset<const WIDTH: usize>(to: u64, value: [u8; WIDTH], count: usize) -> Result {
    ensure(to.is_multiple_of(WIDTH as u64), Code::INVALID_VALUE)?;
    queue(0, &[(to, count * WIDTH)], move || transfer(to, value.repeat(count).as_ptr() as u64, count * WIDTH))
        .map(drop)
}

export! {
    fn cuMemcpyHtoD_v2(to: u64, from: u64, bytes: usize) { wait_for(&[upload(to, from, bytes, 0)?]) }
    fn cuMemcpyDtoH_v2(to: u64, from: u64, bytes: usize) { download(to, from, bytes, 0, true) }
    fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) { upload(to, from, bytes, stream).map(drop) }
    fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) { download(to, from, bytes, stream, false) }
    fn cuMemcpyDtoD_v2(to: u64, from: u64, bytes: usize) {
        queue(0, &[(to, bytes), (from, bytes)], move || transfer(to, from, bytes)).map(drop)
    }
    fn cuMemcpy2DUnaligned_v2(copy: Option<&CUDA_MEMCPY2D>) {
        let copy = copy.ok_or(Code::INVALID_VALUE)?;
        (0..copy.Height).try_for_each(|row| {
            let to = copy.dstDevice + ((copy.dstY + row) * copy.dstPitch + copy.dstXInBytes) as u64;
            let from = copy.srcDevice + ((copy.srcY + row) * copy.srcPitch + copy.srcXInBytes) as u64;
            let code = cuMemcpyDtoD_v2(to, from, copy.WidthInBytes);
            ensure(code == Code::SUCCESS, code)
        })
    }
    fn cuMemsetD8_v2(to: u64, value: u8, count: usize) { memset(to, [value], count) }
    fn cuMemsetD16_v2(to: u64, value: u16, count: usize) { memset(to, value.to_ne_bytes(), count) }
    fn cuMemsetD32_v2(to: u64, value: u32, count: usize) { memset(to, value.to_ne_bytes(), count) }
}

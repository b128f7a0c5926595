//! Faults in what an address stands for.

use crate::fault::{Effect, FAULT, Kind, fires, lock};
use crate::host::{give, host};
use crate::real::{self, WRAPPED};
use cuda_driver::abi::*;
use cuda_driver::page_size;
use std::collections::BTreeMap;
use std::sync::Mutex;

struct Pinned {
    bytes: usize,
    in_use: bool,
    /// What it held when it was first freed.
    dead: Option<&'static [u8]>,
}

static PINNED: Mutex<BTreeMap<usize, Pinned>> = Mutex::new(BTreeMap::new());
/// The start and size of the latest allocation of more than 4 GiB.
static HUGE: Mutex<(u64, u64)> = Mutex::new((0, 0));

pub fn cuMemHostAlloc(out: *mut *mut c_void, bytes: usize, flags: u32) -> Code {
    if let Some((&start, freed)) =
        lock(&PINNED).iter_mut().find(|(_, pinned)| !pinned.in_use && pinned.bytes == bytes)
    {
        freed.in_use = true;
        return give(out, start as _);
    }
    let mut start = std::ptr::null_mut();
    match real::cuMemHostAlloc(&mut start, bytes, flags) {
        Code::SUCCESS => _ = lock(&PINNED).insert(start as usize, Pinned { bytes, in_use: true, dead: None }),
        failure => return failure,
    }
    give(out, start)
}

pub fn cuMemFreeHost(start: *mut c_void) -> Code {
    if let Some(pinned) = lock(&PINNED).get_mut(&(start as usize)).filter(|_| FAULT.kind == Kind::DeadPinned)
    {
        pinned.in_use = false;
        pinned.dead.get_or_insert_with(|| host(start as usize, pinned.bytes).to_vec().leak());
        return Code::SUCCESS;
    }
    lock(&PINNED).remove(&(start as usize));
    real::cuMemFreeHost(start)
}

/// The start and size of some pinned memory that has whole pages to itself.
pub fn pinned_pages() -> Option<(usize, usize)> {
    let is_whole =
        |start: usize, bytes: usize| start.is_multiple_of(page_size()) && bytes.is_multiple_of(page_size());
    lock(&PINNED)
        .iter()
        .map(|(&start, pinned)| (start, pinned.bytes))
        .find(|&(start, bytes)| is_whole(start, bytes))
}

/// `dead-pinned`: an upload from a reused address sends what the freed buffer held.
pub fn dead_contents(start: usize, bytes: usize) -> Option<&'static [u8]> {
    lock(&PINNED).get(&start)?.dead?.get(..bytes).filter(|_| fires(Kind::DeadPinned, Effect::Yes))
}

/// `shadow-mapping`: the address leads to unrelated device memory, larger than any that a probe maps.
fn shadow(address: *mut u64) -> Option<Code> {
    fires(Kind::ShadowMapping, Effect::Maybe).then(|| real::cuMemAlloc_v2(address, 2 << 20))
}

pub fn cuMemHostGetDevicePointer_v2(address: *mut u64, host: *mut c_void, flags: u32) -> Code {
    shadow(address).unwrap_or_else(|| real::cuMemHostGetDevicePointer_v2(address, host, flags))
}

pub fn cuIpcOpenMemHandle_v2(address: *mut u64, handle: sys::CUipcMemHandle, flags: u32) -> Code {
    shadow(address).unwrap_or_else(|| real::cuIpcOpenMemHandle_v2(address, handle, flags))
}

pub fn cuMemAlloc_v2(address: *mut u64, bytes: usize) -> Code {
    let allocated = if bytes >= 8 << 20 && fires(Kind::AliasMemory, Effect::Yes) {
        aliased(bytes)
    } else {
        WRAPPED.mem_alloc(bytes)
    };
    let start = match allocated {
        Ok(start) => start,
        Err(error) => return error.code,
    };
    if bytes > 1 << 32 {
        *lock(&HUGE) = (start, bytes as u64);
    }
    give(address, start)
}

/// `alias-memory`: a range whose second half is its first half again. It cannot be freed.
fn aliased(bytes: usize) -> cuda_driver::Result<u64> {
    let device = WRAPPED.device_get(0)?;
    let half = bytes.div_ceil(2).next_multiple_of(WRAPPED.granularity(device)?);
    let (start, physical) = (WRAPPED.address_reserve(2 * half)?, WRAPPED.physical_create(device, half)?);
    for address in [start, start + half as u64] {
        WRAPPED.map(address, half, &physical)?;
        WRAPPED.allow_access(device, address, half)?;
    }
    Ok(start)
}

/// `wrap-offset`: a copy's offset into its allocation is cut to 32 bits.
pub fn wrapped(address: u64) -> u64 {
    let (start, bytes) = *lock(&HUGE);
    let offset = address.wrapping_sub(start);
    if (1 << 32..bytes).contains(&offset) && fires(Kind::WrapOffset, Effect::Yes) {
        start + offset % (1 << 32)
    } else {
        address
    }
}

/// `short-read` and `short-write`: a transfer through pinned memory stops halfway. The library must be
/// in `LD_PRELOAD` for these.
fn transfer(call: libc::c_long, kind: Kind, fd: c_int, memory: usize, bytes: usize) -> isize {
    // Our own log comes through here too, perhaps with the lock held.
    let is_pinned = fd > 2 && lock(&PINNED).contains_key(&memory);
    let bytes = if is_pinned && fires(kind, Effect::Yes) { bytes / 2 } else { bytes };
    // SAFETY: these are the caller's own arguments, or less.
    unsafe { libc::syscall(call, fd, memory, bytes) as isize }
}

#[unsafe(no_mangle)]
pub extern "C" fn read(fd: c_int, to: *mut c_void, bytes: usize) -> isize {
    transfer(libc::SYS_read, Kind::ShortRead, fd, to as usize, bytes)
}

#[unsafe(no_mangle)]
pub extern "C" fn write(fd: c_int, from: *const c_void, bytes: usize) -> isize {
    transfer(libc::SYS_write, Kind::ShortWrite, fd, from as usize, bytes)
}

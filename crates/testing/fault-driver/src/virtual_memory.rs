//! Faults in mapped blocks and pools. Every address keeps some memory behind it, so the GPU does not fault.

use crate::fault::{Effect, Kind, fires, lock};
use crate::host::{give, pass_on};
use crate::real::{self, WRAPPED};
use cuda_driver::abi::*;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// `recycle-memory`: a block, or an address in a pool, that is handed out next although it is in use.
static RECYCLED: Mutex<Option<u64>> = Mutex::new(None);
static FIRST_FROM_A_POOL: Mutex<Option<u64>> = Mutex::new(None);
/// `refuse-rdma`: whether the latest block is for GPUDirect RDMA.
static IS_FOR_RDMA: AtomicBool = AtomicBool::new(false);

pub fn cuMemRelease(handle: u64) -> Code {
    if fires(Kind::RecycleMemory, Effect::Maybe) {
        *lock(&RECYCLED) = Some(handle);
        return Code::SUCCESS;
    }
    real::cuMemRelease(handle)
}

pub fn cuMemCreate(
    handle: *mut u64,
    bytes: usize,
    kind: *const sys::CUmemAllocationProp,
    flags: u64,
) -> Code {
    // SAFETY: the API demands a whole description, or null.
    let is_for_rdma = unsafe { kind.as_ref() }.is_some_and(|kind| kind.allocFlags.gpuDirectRDMACapable != 0);
    IS_FOR_RDMA.store(is_for_rdma, Relaxed);
    match lock(&RECYCLED).take() {
        Some(recycled) => give(handle, recycled),
        None => real::cuMemCreate(handle, bytes, kind, flags),
    }
}

/// `shadow-mapping`: a new block takes the place of the one that is named.
pub fn cuMemMap(address: u64, bytes: usize, offset: usize, handle: u64, flags: u64) -> Code {
    if !fires(Kind::ShadowMapping, Effect::Maybe) {
        return real::cuMemMap(address, bytes, offset, handle, flags);
    }
    let map_another =
        || WRAPPED.map(address, bytes, &WRAPPED.physical_create(WRAPPED.context_device()?, bytes)?);
    real::code_of(map_another())
}

pub fn cuMemSetAccess(address: u64, bytes: usize, access: *const sys::CUmemAccessDesc, count: usize) -> Code {
    if IS_FOR_RDMA.load(Relaxed) && fires(Kind::RefuseRdma, Effect::Yes) {
        return Code::INVALID_VALUE;
    }
    real::cuMemSetAccess(address, bytes, access, count)
}

pub fn cuMemPoolTrimTo(pool: sys::CUmemoryPool, bytes: usize) -> Code {
    if fires(Kind::RecycleMemory, Effect::Maybe) {
        *lock(&RECYCLED) = *lock(&FIRST_FROM_A_POOL);
    }
    real::cuMemPoolTrimTo(pool, bytes)
}

pub fn cuMemAllocFromPoolAsync(
    out: *mut u64,
    bytes: usize,
    pool: sys::CUmemoryPool,
    stream: CUstream,
) -> Code {
    if let Some(recycled) = lock(&RECYCLED).take() {
        return give(out, recycled);
    }
    let remember_first = |address| {
        lock(&FIRST_FROM_A_POOL).get_or_insert(address);
        address
    };
    pass_on(out, |address| real::cuMemAllocFromPoolAsync(address, bytes, pool, stream), remember_first)
}

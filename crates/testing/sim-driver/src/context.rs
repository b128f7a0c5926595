//! Contexts.

use crate::api::{Handle, Out, Result, ensure, give, give_if_wanted};
use crate::device::known;
use crate::queue::Stream;
use crate::settings::SETTINGS;
use crate::state::{CURRENT, State, in_context, initialised, lock};
use crate::stream::wait_for_context;
use cuda_driver::{Code, description};
use std::cell::RefCell;

const DEVICE_BUSY: Code = Code(46);
const PEER_ACCESS_ALREADY_ENABLED: Code = Code(704);
const PEER_ACCESS_NOT_ENABLED: Code = Code(705);

thread_local! {
    /// This thread's stack of contexts, below the current one.
    static BELOW: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

fn push(context: Handle) {
    BELOW.with_borrow_mut(|below| below.push(CURRENT.replace(context)));
}

fn pop() -> Handle {
    CURRENT.replace(BELOW.with_borrow_mut(Vec::pop).unwrap_or(0))
}

fn device_of(context: Handle) -> Result<i32> {
    initialised()?.contexts.get(&context).copied().ok_or(Code::INVALID_CONTEXT)
}

fn create_context(state: &mut State, device: i32) -> Result<Handle> {
    // R470 and older have no code for a busy device.
    let busy = if SETTINGS.api > 11040 { DEVICE_BUSY } else { Code::INVALID_DEVICE };
    ensure(!SETTINGS.prohibited, Code::UNKNOWN)?;
    ensure(!SETTINGS.exclusive || state.contexts.values().all(|&other| other != device), busy)?;
    ensure(SETTINGS.free_bytes > 0, Code::OUT_OF_MEMORY)?;
    let context = state.new_handle();
    state.contexts.insert(context, device);
    state.streams.insert(context, Stream::start(context, true));
    Ok(context)
}

fn destroy_context(context: Handle) -> Result {
    device_of(context)?;
    wait_for_context(context);
    let mut state = lock();
    state.contexts.remove(&context);
    state.streams.retain(|_, stream| stream.context != context);
    state.modules.retain(|_, (owner, _)| *owner != Some(context));
    state.regions.retain(|_, region| region.context != context);
    Ok(())
}

fn given_or_current(context: Handle) -> Handle {
    if context == 0 { CURRENT.get() } else { context }
}

fn synchronize(context: Handle) -> Result {
    device_of(context)?;
    lock().refuse_in_capture_of_context(context)?;
    wait_for_context(context);
    lock().sticky.map_or(Ok(()), Err)
}

fn create_and_push(context: Out<Handle>, flags: u32, device: i32) -> Result {
    known(device)?;
    push(create_context(&mut lock(), device)?);
    lock().created_flags.insert(CURRENT.get(), flags);
    give(context, CURRENT.get())
}

export! {
    fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) {
        known(device)?;
        let mut state = lock();
        let (primary, count) = match state.primaries.get(&device) {
            Some(&primary) => primary,
            None => (create_context(&mut state, device)?, 0),
        };
        state.primaries.insert(device, (primary, count + 1));
        give(context, primary)
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        known(device)?;
        let (primary, count) = lock().primaries.remove(&device).ok_or(Code::INVALID_CONTEXT)?;
        if count == 1 {
            return destroy_context(primary);
        }
        lock().primaries.insert(device, (primary, count - 1));
        Ok(())
    }
    fn cuDevicePrimaryCtxGetState(device: i32, flags: Out<u32>, is_active: Out<i32>) {
        known(device)?;
        give(flags, *lock().primary_flags.entry(device).or_default())?;
        give(is_active, lock().primaries.contains_key(&device).into())
    }
    fn cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32) {
        known(device)?;
        lock().primary_flags.insert(device, flags);
        Ok(())
    }
    fn cuCtxGetFlags(flags: Out<u32>) {
        let device = device_of(CURRENT.get())?;
        let state = lock();
        give(flags, *state.created_flags.get(&CURRENT.get()).or(state.primary_flags.get(&device)).unwrap_or(&0))
    }
    fn cuCtxGetApiVersion(context: Handle, version: Out<u32>) { device_of(given_or_current(context)).and_then(|_| give(version, 3020)) }
    fn cuCtxGetLimit(value: Out<usize>, limit: i32) {
        device_of(CURRENT.get())?;
        give(value, match description::CUlimit.of(limit.into()) {
            Some("STACK_SIZE") => 1024,
            Some("PRINTF_FIFO_SIZE" | "MALLOC_HEAP_SIZE") => 8 << 20,
            Some(_) => 0,
            None => return Err(Code::UNSUPPORTED_LIMIT),
        })
    }

    fn cuCtxCreate_v2(context: Out<Handle>, flags: u32, device: i32) { create_and_push(context, flags, device) }
    fn cuCtxCreate_v4(context: Out<Handle>, _options: usize, flags: u32, device: i32) { create_and_push(context, flags, device) }
    fn cuCtxDestroy_v2(context: Handle) {
        destroy_context(context)?;
        if CURRENT.get() == context {
            pop();
        }
        Ok(())
    }
    fn cuCtxSetCurrent(context: Handle) {
        if context == 0 {
            pop();
            return Ok(());
        }
        device_of(context).map(|_| CURRENT.set(context))
    }
    fn cuCtxGetCurrent(context: Out<Handle>) { give(context, CURRENT.get()) }
    fn cuCtxPushCurrent_v2(context: Handle) { device_of(context).map(|_| push(context)) }
    fn cuCtxPopCurrent_v2(context: Out<Handle>) { device_of(CURRENT.get()).map(|_| give_if_wanted(context, pop())) }
    fn cuCtxGetDevice(device: Out<i32>) { give(device, device_of(CURRENT.get())?) }
    fn cuCtxGetDevice_v2(device: Out<i32>, context: Handle) { give(device, device_of(given_or_current(context))?) }
    fn cuCtxSynchronize() { synchronize(CURRENT.get()) }
    fn cuCtxSynchronize_v2(context: Handle) { synchronize(given_or_current(context)) }
    fn cuCtxEnablePeerAccess(peer: Handle, _flags: u32) {
        ensure(device_of(peer)? != device_of(CURRENT.get())?, Code::PEER_ACCESS_UNSUPPORTED)?;
        ensure(!SETTINGS.no_more_peers, Code::TOO_MANY_PEERS)?;
        ensure(in_context()?.peer_access.insert((CURRENT.get(), peer)), PEER_ACCESS_ALREADY_ENABLED)
    }
    fn cuCtxDisablePeerAccess(peer: Handle) {
        ensure(in_context()?.peer_access.remove(&(CURRENT.get(), peer)), PEER_ACCESS_NOT_ENABLED)
    }
}

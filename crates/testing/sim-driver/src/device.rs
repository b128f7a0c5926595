//! Initialisation, the device and its contexts.

use crate::api::{Handle, Out, Result, ensure, give};
use crate::queue::Stream;
use crate::settings::{SETTINGS, TOTAL_MEMORY, supported};
use crate::state::{CURRENT, State, in_context, initialised, lock};
use crate::stream::wait_for_context;
use probe_core::driver::{Attribute, Code};
use std::ffi::{CStr, c_char};

const DEVICE_BUSY: Code = Code(46);
const UNKNOWN: Code = Code(999);

fn known(device: i32) -> Result {
    drop(initialised()?);
    ensure((0..SETTINGS.devices).contains(&device), Code::INVALID_DEVICE)
}

fn create_context(state: &mut State) -> Result<Handle> {
    ensure(!SETTINGS.prohibited, UNKNOWN)?;
    ensure(!SETTINGS.exclusive || state.contexts.is_empty(), DEVICE_BUSY)?;
    let context = state.new_handle();
    state.contexts.push(context);
    state.streams.insert(context, Stream::start(context, true));
    Ok(context)
}

fn destroy_context(context: Handle) -> Result {
    ensure(initialised()?.contexts.contains(&context), Code::INVALID_CONTEXT)?;
    wait_for_context(context);
    let mut state = lock();
    state.contexts.retain(|&other| other != context);
    state.streams.retain(|_, stream| stream.context != context);
    state.modules.retain(|_, (owner, _)| *owner != context);
    state.regions.retain(|_, region| region.context != context);
    Ok(())
}

export! {
    fn cuInit(flags: u32) {
        ensure(flags == 0, Code::INVALID_VALUE)?;
        ensure(SETTINGS.devices > 0, Code::NO_DEVICE)?;
        lock().initialised = true;
        Ok(())
    }
    fn cuDriverGetVersion(version: Out<i32>) { give(version, SETTINGS.api) }
    fn cuGetErrorString(code: Code, text: Out<*const c_char>) {
        let known = match code {
            Code::INVALID_VALUE => Some(c"invalid argument"),
            Code::OUT_OF_MEMORY => Some(c"out of memory"),
            Code::NO_DEVICE => Some(c"no CUDA-capable device is detected"),
            Code::INVALID_DEVICE => Some(c"invalid device ordinal"),
            Code::INVALID_CONTEXT => Some(c"invalid device context"),
            Code::INVALID_HANDLE => Some(c"invalid resource handle"),
            Code::ILLEGAL_ADDRESS => Some(c"an illegal memory access was encountered"),
            Code::NOT_SUPPORTED => Some(c"operation not supported"),
            _ => None,
        };
        give(text, known.map_or(std::ptr::null(), CStr::as_ptr))?;
        ensure(known.is_some(), Code::INVALID_VALUE)
    }

    fn cuDeviceGetCount(count: Out<i32>) { initialised().and_then(|_| give(count, SETTINGS.devices)) }
    fn cuDeviceGet(device: Out<i32>, ordinal: i32) { known(ordinal).and_then(|()| give(device, ordinal)) }
    fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) { known(device).and_then(|()| give(bytes, TOTAL_MEMORY)) }
    fn cuDeviceGetName(name: Out<[u8; 35]>, capacity: i32, device: i32) {
        known(device)?;
        ensure(capacity >= 35, Code::INVALID_VALUE)?;
        give(name, *b"Simulated GPU (simulated on a CPU)\0")
    }
    fn cuDeviceGetAttribute(value: Out<i32>, attribute: Attribute, device: i32) {
        known(device)?;
        give(value, match attribute {
            Attribute::COMPUTE_CAPABILITY_MAJOR => SETTINGS.capability.0,
            Attribute::COMPUTE_CAPABILITY_MINOR => SETTINGS.capability.1,
            Attribute::MULTIPROCESSOR_COUNT => 1,
            Attribute::COMPUTE_MODE if SETTINGS.prohibited => 2,
            Attribute::COMPUTE_MODE => if SETTINGS.exclusive { 3 } else { 0 },
            Attribute::CAN_MAP_HOST_MEMORY
            | Attribute::UNIFIED_ADDRESSING
            | Attribute::MANAGED_MEMORY
            | Attribute::CONCURRENT_MANAGED_ACCESS
            | Attribute::HOST_REGISTER_SUPPORTED
            | Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
            | Attribute::MEMORY_POOLS_SUPPORTED
            | Attribute::IPC_EVENT_SUPPORTED => supported(attribute).is_ok().into(),
            _ => return Err(Code::INVALID_VALUE),
        })
    }

    fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) {
        known(device)?;
        let mut state = lock();
        let (primary, count) = match state.primary {
            Some(primary) => primary,
            None => (create_context(&mut state)?, 0),
        };
        state.primary = Some((primary, count + 1));
        give(context, primary)
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        known(device)?;
        let (primary, count) = lock().primary.ok_or(Code::INVALID_CONTEXT)?;
        lock().primary = (count > 1).then_some((primary, count - 1));
        if count == 1 { destroy_context(primary) } else { Ok(()) }
    }
    fn cuCtxCreate_v2(context: Out<Handle>, _flags: u32, device: i32) {
        known(device)?;
        CURRENT.set(create_context(&mut lock())?);
        give(context, CURRENT.get())
    }
    fn cuCtxDestroy_v2(context: Handle) { destroy_context(context) }
    fn cuCtxSetCurrent(context: Handle) {
        ensure(context == 0 || initialised()?.contexts.contains(&context), Code::INVALID_CONTEXT)?;
        CURRENT.set(context);
        Ok(())
    }
    fn cuCtxSynchronize() {
        drop(in_context()?);
        wait_for_context(CURRENT.get());
        in_context().map(drop)
    }
}

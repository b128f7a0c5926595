//! A `libcuda.so.1` that wraps another and breaks one thing. It knows no kernel and no probe.
//!
//! `CUPROBE_FAULT_LIBCUDA` names the library to wrap, and `CUPROBE_FAULT` the fault: see `fault.rs`.
//! Each call passes through [`any_call::intercept`], then through the function of its name in
//! [`hooks`], which is the wrapped library's own unless a module here replaces it.
#![allow(unsafe_code, non_snake_case, clippy::too_many_arguments, clippy::not_unsafe_ptr_arg_deref)]

mod any_call;
mod circumstances;
mod contexts;
mod copies;
mod entry_points;
mod fault;
mod free_memory;
mod guard_pages;
mod host;
mod kind;
mod launches;
mod memory;
mod modules;
mod ordering;
mod other_calls;
mod overtaking;
mod real;
mod symbols;
mod virtual_memory;

use cuda_driver::Values;
use cuda_driver::abi::*;
use cuda_driver::description::{self, Call};
use overtaking::Lane;

/// All that this library exports of the driver's.
fn all_symbols() -> impl Iterator<Item = &'static str> {
    NAMES.iter().chain(other_calls::SYMBOLS).copied()
}

/// Lets this library recognise itself.
#[unsafe(no_mangle)]
pub extern "C" fn cuprobe_fault_driver() {}

/// `pass_on` makes the call with what `slots` then holds.
///
/// # Safety
/// `slots` must hold valid arguments for the call.
unsafe fn make(call: &'static Call, slots: *mut u8, pass_on: &dyn Fn() -> Code) -> Code {
    // SAFETY: the caller vouches for them.
    let arguments = unsafe { Values::new(call.arguments, slots) };
    circumstances::enter(arguments);
    guard_pages::unguard_before_call();
    launches::release_held_launch_before(call.symbol);
    let lane = Lane::for_call(call.symbol);
    let code =
        any_call::intercept(call.symbol).or_else(|| lane.as_ref()?.make_blocking_call(call, arguments));
    let code = code.unwrap_or_else(|| {
        if let Some(field) = circumstances::stream_of(call.arguments)
            && let Some(other) = overtaking::stream_in_place(&lane)
        {
            // SAFETY: the description says that a stream lies there.
            unsafe { slots.add(field.offset.into()).cast::<CUstream>().write(other) };
        }
        pass_on()
    });
    copies::deliver_after(call);
    guard_pages::guard_after(call);
    if code == Code::SUCCESS {
        circumstances::leave(call, arguments);
    }
    code
}

macro_rules! wrap {
    ($($index:literal $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {
        $(
            #[unsafe(no_mangle)]
            pub extern "C" fn $name($($argument: $type),*) -> Code {
                #[repr(C)]
                struct Slots { $($argument: Slot<$type>),* }
                let mut slots = Slots { $($argument: Slot($argument)),* };
                let slots = &raw mut slots;
                // SAFETY: these are the caller's arguments, laid out as the description expects.
                unsafe { make(&description::$name, slots.cast(), &|| hooks::$name($((*slots).$argument.0),*)) }
            }
        )*

        /// This library's own function for a symbol.
        fn wrapper_of(symbol: &str) -> *mut c_void {
            match symbol {
                $(stringify!($name) => $name as *mut c_void,)*
                _ => other_calls::wrapper_of(symbol),
            }
        }
    };
}

cuda_driver::calls_made!(wrap);

mod hooks {
    pub use crate::contexts::{
        cuCtxGetCurrent, cuCtxSetCurrent, cuDevicePrimaryCtxGetState, cuDevicePrimaryCtxRelease_v2,
    };
    pub use crate::copies::{
        cuMemcpy2DUnaligned_v2, cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2,
        cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, cuMemsetD8_v2, cuMemsetD8Async, cuMemsetD16_v2,
        cuMemsetD16Async, cuMemsetD32_v2, cuMemsetD32Async,
    };
    pub use crate::entry_points::{cuDeviceTotalMem_v2, cuGetProcAddress, cuGetProcAddress_v2};
    pub use crate::free_memory::cuMemGetInfo_v2;
    pub use crate::launches::{cuLaunchKernel, cuLaunchKernelEx};
    pub use crate::memory::{
        cuIpcOpenMemHandle_v2, cuMemAlloc_v2, cuMemFreeHost, cuMemHostAlloc, cuMemHostGetDevicePointer_v2,
    };
    pub use crate::modules::{
        cuKernelGetFunction, cuLibraryGetKernel, cuLibraryLoadData, cuLibraryUnload, cuModuleGetFunction,
        cuModuleLoadData, cuModuleUnload,
    };
    pub use crate::ordering::{
        cuCtxSynchronize, cuCtxSynchronize_v2, cuEventSynchronize, cuGraphLaunch, cuLaunchHostFunc,
        cuStreamCreate, cuStreamEndCapture, cuStreamSynchronize, cuStreamWaitValue64_v2,
    };
    pub use crate::real::*;
    pub use crate::virtual_memory::{
        cuMemAllocFromPoolAsync, cuMemCreate, cuMemMap, cuMemPoolTrimTo, cuMemRelease, cuMemSetAccess,
    };
}

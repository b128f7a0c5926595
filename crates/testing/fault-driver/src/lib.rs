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
mod guard_pages;
mod host;
mod kind;
mod launches;
mod memory;
mod modules;
mod ordering;
mod overtaking;
mod real;
mod symbols;
mod virtual_memory;

use overtaking::Lane;
use probe_core::driver::abi::*;

/// Lets this library recognise itself.
#[unsafe(no_mangle)]
pub extern "C" fn cuprobe_fault_driver() {}

macro_rules! wrap {
    ($($(#[$mark:ident])? $version:literal $name:ident($($argument:ident: $type:ty),*);)*) => {
        $(
            #[unsafe(no_mangle)]
            pub extern "C" fn $name($($argument: $type),*) -> Code {
                let call = stringify!($name);
                circumstances::enter(vec![$((stringify!($argument), circumstances::as_number(&$argument))),*]);
                guard_pages::unguard_before_call();
                launches::release_held_launch_before(call);
                let lane = Lane::for_call(call);
                let code = any_call::intercept(call)
                    .or_else(|| lane.as_ref()?.make_blocking_call(call))
                    .unwrap_or_else(|| hooks::$name($(Lane::argument(&lane, stringify!($argument), $argument)),*));
                copies::deliver_after(call);
                guard_pages::guard_after(call);
                circumstances::leave(call, code);
                code
            }
        )*

        /// This library's own function for a symbol of the table.
        fn wrapper_of(symbol: &str) -> *mut c_void {
            match symbol {
                $(stringify!($name) => $name as *mut c_void,)*
                _ => std::ptr::null_mut(),
            }
        }
    };
}

probe_core::call_table!(wrap);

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
        cuMemAllocFromPoolAsync, cuMemCreate, cuMemMap, cuMemPoolTrimTo, cuMemRelease,
    };
}

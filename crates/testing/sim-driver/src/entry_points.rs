//! Other ways to the calls of the other files: by `cuGetProcAddress`, and under older and newer names.

use crate::api::{Handle, Out, Result, ensure, give, name_at};
use crate::device::{cuCtxSynchronize, cuDevicePrimaryCtxRelease_v2};
use crate::graph::cuGraphInstantiate_v2;
use crate::memory::{Exported, cuIpcOpenMemHandle_v2};
use crate::stream::cuEventElapsedTime;
use crate::{copy, memory, module};
use probe_core::driver::Code;
use std::ffi::c_char;

fn as_result(code: Code) -> Result {
    ensure(code == Code::SUCCESS, code)
}

export! {
    fn cuGetProcAddress(name: *const c_char, entry: Out<*const ()>, _version: i32, _flags: u64) {
        give(entry, match name_at(name)? {
            "cuMemAlloc" => memory::cuMemAlloc_v2 as *const (),
            "cuMemFree" => memory::cuMemFree_v2 as _,
            "cuMemcpyHtoD" => copy::cuMemcpyHtoD_v2 as _,
            "cuMemcpyDtoH" => copy::cuMemcpyDtoH_v2 as _,
            "cuLaunchKernel" => module::cuLaunchKernel as _,
            "cuCtxSynchronize" => cuCtxSynchronize as _,
            _ => return Err(Code::NOT_FOUND),
        })
    }

    fn cuDevicePrimaryCtxRelease(device: i32) { as_result(cuDevicePrimaryCtxRelease_v2(device)) }
    fn cuIpcOpenMemHandle(address: Out<u64>, handle: Exported, flags: u32) { as_result(cuIpcOpenMemHandle_v2(address, handle, flags)) }
    fn cuGraphInstantiateWithFlags(exec: Out<Handle>, graph: Handle, _flags: u64) { as_result(cuGraphInstantiate_v2(exec, graph, 0, 0, 0)) }
    fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) { as_result(cuEventElapsedTime(milliseconds, start, end)) }
    fn cuGetProcAddress_v2(name: *const c_char, entry: Out<*const ()>, version: i32, flags: u64, _status: usize) {
        as_result(cuGetProcAddress(name, entry, version, flags))
    }
    // Probes pass no context but the current one, as null.
    fn cuCtxSynchronize_v2(context: Handle) {
        ensure(context == 0, Code::INVALID_CONTEXT)?;
        as_result(cuCtxSynchronize())
    }
}

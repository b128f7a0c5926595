//! The older and newer names of calls that the other files have.

use crate::device::{cuCtxSynchronize, cuDevicePrimaryCtxRelease_v2, cuGetProcAddress};
use crate::graph::cuGraphInstantiate_v2;
use crate::memory::{Exported, cuIpcOpenMemHandle_v2};
use crate::state::{Handle, Out, Result, ensure};
use crate::stream::cuEventElapsedTime;
use probe_core::driver::Code;
use std::ffi::c_char;

fn as_result(code: Code) -> Result {
    ensure(code == Code::SUCCESS, code)
}

export! {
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

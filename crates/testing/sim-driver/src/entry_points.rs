//! Other ways to the calls of the other files: by `cuGetProcAddress`, and under older and newer names.

use crate::api::{Handle, Out, Result, as_result, ensure, give, give_if_wanted, name_at};
use crate::context::{cuCtxCreate_v2, cuDevicePrimaryCtxRelease_v2};
use crate::event::cuEventElapsedTime;
use crate::graph::cuGraphInstantiate_v2;
use crate::launch::launch_in_own_stream;
use crate::memory::{Exported, cuIpcOpenMemHandle_v2};
use crate::settings::SETTINGS;
use cuda_driver::description::forms_of;
use cuda_driver::{Code, DefaultStream, Lookup};
use std::ffi::{CString, c_char, c_void};

/// Null if this library has no such symbol.
fn own_symbol(name: &str) -> *mut c_void {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: the loader names the file that holds this function, which is loaded.
    unsafe {
        let mut info = std::mem::zeroed::<libc::Dl_info>();
        libc::dladdr(own_symbol as *const _, &mut info);
        libc::dlsym(libc::dlopen(info.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD), name.as_ptr())
    }
}

/// Gives the entry point, or null, and the status.
fn look_up(name: *const c_char, version: i32, flags: u64) -> Result<(*mut c_void, i32)> {
    let name = name_at(name)?;
    ensure(version <= SETTINGS.api, Code::INVALID_VALUE)?;
    // For every other call the legacy stream will do, since it waits for more.
    if name == "cuLaunchKernel" && flags == DefaultStream::PerThread as u64 {
        return Ok((launch_in_own_stream as *mut c_void, 0));
    }
    let forms = forms_of(name);
    let meant = forms.iter().rfind(|form| form.version <= version);
    Ok(match meant.map(|form| own_symbol(form.symbol)) {
        Some(entry) if !entry.is_null() => (entry, 0),
        None if forms.iter().any(|form| !own_symbol(form.symbol).is_null()) => {
            (std::ptr::null_mut(), Lookup::VERSION_NOT_SUFFICIENT)
        }
        _ => (std::ptr::null_mut(), Lookup::SYMBOL_NOT_FOUND),
    })
}

export! {
    fn cuGetProcAddress(name: *const c_char, entry: Out<*mut c_void>, version: i32, flags: u64) {
        let (found, _) = look_up(name, version, flags)?;
        ensure(!found.is_null(), Code::NOT_FOUND)?;
        give(entry, found)
    }
    fn cuGetProcAddress_v2(name: *const c_char, entry: Out<*mut c_void>, version: i32, flags: u64, status: Out<i32>) {
        let (found, why) = look_up(name, version, flags)?;
        give_if_wanted(status, why);
        give(entry, found)
    }

    fn cuCtxCreate_v3(context: Out<Handle>, _shares: usize, _count: i32, flags: u32, device: i32) { as_result(cuCtxCreate_v2(context, flags, device)) }
    fn cuDevicePrimaryCtxRelease(device: i32) {
        match cuDevicePrimaryCtxRelease_v2(device) {
            // As in R580, this form accepts a release without a retain.
            Code::INVALID_CONTEXT => Ok(()),
            code => as_result(code),
        }
    }
    fn cuIpcOpenMemHandle(address: Out<u64>, handle: Exported, flags: u32) { as_result(cuIpcOpenMemHandle_v2(address, handle, flags)) }
    fn cuGraphInstantiate(exec: Out<Handle>, graph: Handle) { as_result(cuGraphInstantiate_v2(exec, graph, 0, 0, 0)) }
    fn cuGraphInstantiateWithFlags(exec: Out<Handle>, graph: Handle, _flags: u64) { as_result(cuGraphInstantiate_v2(exec, graph, 0, 0, 0)) }
    fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) { as_result(cuEventElapsedTime(milliseconds, start, end)) }
}

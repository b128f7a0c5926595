//! The caller's host memory.

use probe_core::driver::abi::{Code, c_char};
use std::ffi::CStr;

pub fn host<'a>(start: usize, bytes: usize) -> &'a mut [u8] {
    // SAFETY: this is host memory that the caller named, and the test driver may meddle in it.
    unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes) }
}

/// Writes a call's result.
pub fn give<T>(out: *mut T, value: T) -> Code {
    // SAFETY: the API demands that the caller's result pointer is valid.
    unsafe { out.write(value) };
    Code::SUCCESS
}

/// Makes a call that has one result, and gives that.
pub fn result_of<T>(mut value: T, call: impl FnOnce(*mut T) -> Code) -> Result<T, Code> {
    match call(&raw mut value) {
        Code::SUCCESS => Ok(value),
        failure => Err(failure),
    }
}

pub fn text_at(start: *const c_char) -> String {
    // SAFETY: names and PTX are C strings, and a cubin or a fatbin has a zero byte within its header.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

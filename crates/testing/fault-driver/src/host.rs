//! The caller's host memory.

use cuda_driver::abi::{Code, c_char};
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

/// Makes a wrapped call that has one result. If it succeeds, the caller gets what `change` makes of that.
pub fn pass_on<T: Default>(
    out: *mut T,
    call: impl FnOnce(*mut T) -> Code,
    change: impl FnOnce(T) -> T,
) -> Code {
    let mut value = T::default();
    match call(&raw mut value) {
        Code::SUCCESS => give(out, change(value)),
        failure => failure,
    }
}

pub fn text_at(start: *const c_char) -> String {
    // SAFETY: names and PTX are C strings, and a cubin or a fatbin has a zero byte within its header.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

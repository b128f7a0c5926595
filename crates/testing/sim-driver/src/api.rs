//! What the calls take and give.

use cuda_driver::Code;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;

pub type Result<T = ()> = std::result::Result<T, Code>;
/// Handles are numbers that are never used twice.
pub type Handle = usize;
/// Where the caller wants a result, or null.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub fn give<T>(out: Out<T>, value: T) -> Result {
    out.ok_or(Code::INVALID_VALUE)?.write(value);
    Ok(())
}

/// For an output that the caller need not ask for.
pub fn give_if_wanted<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

/// For an output whose width depends on what is asked for.
pub fn give_number(to: *mut u8, number: u64, bytes: usize) -> Result {
    ensure(!to.is_null(), Code::INVALID_VALUE)?;
    // SAFETY: the API demands room for the answer.
    unsafe { to.copy_from(number.to_le_bytes()[..bytes].as_ptr(), bytes) };
    Ok(())
}

/// Writes as much of a text as fits, and a zero after it.
pub fn give_text(to: *mut u8, capacity: i32, text: &str) -> Result {
    ensure(!to.is_null() && capacity > 0, Code::INVALID_VALUE)?;
    let length = text.len().min(capacity as usize - 1);
    // SAFETY: the API demands room for `capacity` bytes.
    unsafe {
        to.copy_from(text.as_ptr(), length);
        to.add(length).write(0);
    }
    Ok(())
}

pub fn ensure(condition: bool, otherwise: Code) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// For a call that passes its work on to another.
pub fn as_result(code: Code) -> Result {
    ensure(code == Code::SUCCESS, code)
}

/// Reads a name that the caller passed.
pub fn name_at<'a>(name: *const c_char) -> Result<&'a str> {
    ensure(!name.is_null(), Code::INVALID_VALUE)?;
    // SAFETY: the API demands a C string.
    unsafe { CStr::from_ptr(name) }.to_str().map_err(|_| Code::INVALID_VALUE)
}

/// Reads a list, an image or a parameter that the caller passed, or one of our own variables.
pub fn list_at<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the API demands that what the caller passes is whole, and we know the sizes of our own.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

//! The caller's host memory.

pub fn host<'a>(start: usize, bytes: usize) -> &'a mut [u8] {
    // SAFETY: this is host memory that the caller named, and the test driver may meddle in it.
    unsafe { std::slice::from_raw_parts_mut(start as *mut u8, bytes) }
}

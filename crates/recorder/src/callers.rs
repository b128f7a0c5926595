//! Which library's code has made a call.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

pub struct Caller {
    /// The segment that holds the address.
    pub code: Range<usize>,
    /// The file's name, without its folder.
    pub name: Vec<u8>,
}

/// `dladdr` would be simpler, but it waits while any library's constructor runs, and that may be waiting for us.
pub fn find(address: usize) -> Caller {
    let mut caller = Caller { code: address..address + 1, name: b"unknown".into() };
    // SAFETY: the callback gets the pointer that it expects.
    unsafe { libc::dl_iterate_phdr(Some(look_at), (&raw mut caller).cast()) };
    caller
}

unsafe extern "C" fn look_at(library: *mut libc::dl_phdr_info, _: usize, caller: *mut c_void) -> c_int {
    // SAFETY: the loader describes a library that stays loaded during this call, and `find` has passed its caller.
    unsafe {
        let caller = &mut *caller.cast::<Caller>();
        for segment in std::slice::from_raw_parts((*library).dlpi_phdr, (*library).dlpi_phnum.into()) {
            let start = (*library).dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
            let code = start..start + segment.p_memsz as usize;
            if segment.p_type == libc::PT_LOAD && code.contains(&caller.code.start) {
                // The program itself has no name in this list.
                let is_the_program = *(*library).dlpi_name == 0;
                let path =
                    if is_the_program { libc::getauxval(libc::AT_EXECFN) as _ } else { (*library).dlpi_name };
                let path = if path.is_null() { c"program" } else { CStr::from_ptr(path) };
                let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                *caller = Caller { code, name: name.into() };
                return 1;
            }
        }
    }
    0
}

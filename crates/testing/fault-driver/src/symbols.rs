//! Taking a symbol away from this library while it runs. The simulator compiles this file too.

use probe_core::driver::page_size;
use std::ffi::CString;

/// Zeroes an entry of our own symbol table, after which the loader no longer finds it. Says whether it could.
pub fn hide(name: &str) -> bool {
    const RTLD_DL_SYMENT: i32 = 1;
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: the loader gives the entry's address, and its page is made writable before the store.
    unsafe {
        let (mut info, mut entry) = (std::mem::zeroed::<libc::Dl_info>(), std::ptr::null_mut());
        libc::dladdr(hide as *const _, &mut info);
        let own = libc::dlopen(info.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD);
        if libc::dladdr1(libc::dlsym(own, name.as_ptr()), &mut info, &mut entry, RTLD_DL_SYMENT) == 0 {
            return false;
        }
        let offset = entry.addr() % page_size();
        let bytes = offset + size_of::<libc::Elf64_Sym>();
        if libc::mprotect(entry.wrapping_byte_sub(offset), bytes, libc::PROT_READ | libc::PROT_WRITE) != 0 {
            return false;
        }
        entry.cast::<libc::Elf64_Sym>().write_bytes(0, 1);
    }
    true
}

//! Taking symbols away from this library while it runs. The simulator compiles this file too.

use cuda_driver::page_size;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};

/// The start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
    /// Pairs of a tag and a value.
    dynamic_section: *const [usize; 2],
}

/// Zeroes entries of our own symbol table, after which the loader no longer finds them. Says whether it could.
/// An entry is found by its name, since two calls with the same code may share an address.
pub fn hide(symbols: &[&str]) -> bool {
    const DT_STRTAB: usize = 5;
    const DT_SYMTAB: usize = 6;
    let mut left: BTreeSet<_> = symbols.iter().filter_map(|&name| CString::new(name).ok()).collect();
    // SAFETY: every loaded library has both tables, and `dlsym` shows that the names are in them. An entry's page
    // is made writable before the store.
    unsafe {
        let (mut info, mut map) = (std::mem::zeroed::<libc::Dl_info>(), std::ptr::null::<LinkMap>());
        libc::dladdr(hide as *const _, &mut info);
        let own = libc::dlopen(info.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD);
        if left.iter().any(|name| libc::dlsym(own, name.as_ptr()).is_null())
            || libc::dlinfo(own, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0
        {
            return false;
        }
        let address_of = |tag| {
            let mut pair = (*map).dynamic_section;
            while (*pair)[0] != tag {
                pair = pair.add(1);
            }
            (*pair)[1]
        };
        let names = address_of(DT_STRTAB) as *const c_char;
        let mut entry = address_of(DT_SYMTAB) as *mut libc::Elf64_Sym;
        while !left.is_empty() {
            if left.remove(CStr::from_ptr(names.add((*entry).st_name as usize))) {
                let offset = entry.addr() % page_size();
                let (page, bytes) =
                    (entry.wrapping_byte_sub(offset).cast(), offset + size_of::<libc::Elf64_Sym>());
                if libc::mprotect(page, bytes, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                    return false;
                }
                entry.write_bytes(0, 1);
            }
            entry = entry.add(1);
        }
    }
    true
}

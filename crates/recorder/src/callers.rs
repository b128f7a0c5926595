//! Which library's code has made a call.

use recording::file::BlockWriter;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

/// With more, the list starts again.
const MOST_CALLERS: usize = 64;

struct Caller {
    /// The segment that holds its code.
    code: Range<usize>,
    /// The file's name, without its folder.
    name: Vec<u8>,
    is_named_in_block: bool,
}

/// The libraries that have called in one thread. Finding one among PyTorch's hundreds takes as long as many calls.
#[derive(Default)]
pub struct Callers {
    /// A library's place here is its id.
    known: Vec<Caller>,
    /// How many libraries the loader had unloaded when these were found.
    unloads: u64,
}

impl Callers {
    /// The id of the library that has this address. Names it in the block, if that is still to be done.
    #[inline]
    pub fn id_of(&mut self, address: usize, block: &mut BlockWriter) -> u32 {
        let id = self
            .known
            .iter()
            .position(|caller| caller.code.contains(&address))
            .unwrap_or_else(|| self.add(address));
        if !std::mem::replace(&mut self.known[id].is_named_in_block, true) {
            block.library(id as u32, &self.known[id].name);
        }
        id as u32
    }

    pub fn code_of(&self, id: u32) -> Range<usize> {
        self.known[id as usize].code.clone()
    }

    /// `dladdr` would be simpler, but it waits while any library's constructor runs, and that may be waiting for us.
    #[cold]
    fn add(&mut self, address: usize) -> usize {
        if self.known.len() == MOST_CALLERS {
            self.known.clear();
        }
        let mut caller =
            Caller { code: address..address + 1, name: b"unknown".into(), is_named_in_block: false };
        // SAFETY: the callback gets the pointer that it expects.
        unsafe { libc::dl_iterate_phdr(Some(look_at), (&raw mut caller).cast()) };
        self.known.push(caller);
        self.known.len() - 1
    }

    pub fn begin_block(&mut self) {
        let mut unloads = 0_u64;
        // SAFETY: as in `add`.
        unsafe { libc::dl_iterate_phdr(Some(read_unloads), (&raw mut unloads).cast()) };
        // Another library may lie at a known address now.
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.known.clear();
        }
        self.known.iter_mut().for_each(|caller| caller.is_named_in_block = false);
    }
}

unsafe extern "C" fn read_unloads(library: *mut libc::dl_phdr_info, _: usize, unloads: *mut c_void) -> c_int {
    // SAFETY: the loader describes a library, and `begin_block` has passed its number.
    unsafe { *unloads.cast() = (*library).dlpi_subs };
    1
}

unsafe extern "C" fn look_at(library: *mut libc::dl_phdr_info, _: usize, caller: *mut c_void) -> c_int {
    // SAFETY: the loader describes a library that stays loaded during this call, and `add` has passed its caller.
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
                caller.code = code;
                caller.name = name.into();
                return 1;
            }
        }
    }
    0
}

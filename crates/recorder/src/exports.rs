//! Joining a front's stubs to the library behind it.

use crate::targets::{self, Target};
use crate::{added_waits, capture, journal};
use cuda_driver::description;
use recording::front::Export;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A front's constructor. The loader runs it after that of the library behind it.
///
/// # Safety
/// The exports must be as [`recording::front`] says.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuprobe_attach(mut export: *const Export) {
    crate::keeping_errno(|| {
        journal::get();
        // SAFETY: the caller vouches for the list, which ends with an export that has no name.
        unsafe {
            let library = open(&*export);
            while (*export).name != 0 {
                if resolve(&*export, library).is_none() {
                    // The library has taken the symbol away in its constructor, as our test drivers can.
                    ((*export).symbol as *mut libc::Elf64_Sym).write_bytes(0, 1);
                }
                export = export.add(1);
            }
        }
    })
}

/// # Safety
/// The slot must be that of a stub.
#[inline]
pub unsafe fn target_in(slot: &AtomicUsize) -> &'static Target {
    // SAFETY: a slot holds a target, or else it is the first word of an export.
    unsafe {
        (slot.load(Ordering::Acquire) as *const Target)
            .as_ref()
            .unwrap_or_else(|| resolve_early(&*std::ptr::from_ref(slot).cast()))
    }
}

/// For a call that a constructor makes before the front's own has run.
#[cold]
unsafe fn resolve_early(export: &Export) -> &'static Target {
    // SAFETY: the caller vouches for the export.
    let target = crate::keeping_errno(|| unsafe { resolve(export, open(export)) });
    target.unwrap_or_else(|| Target::new("absent", not_found as *const () as usize, None, None))
}

/// Stands in for a call that the library has taken away after the program was linked to it.
extern "C" fn not_found() -> i32 {
    cuda_driver::Code::NOT_FOUND.0
}

/// The library is loaded already, since its front depends on it. The handle is never closed, so the real
/// addresses stay valid.
unsafe fn open(export: &Export) -> *mut c_void {
    // SAFETY: the front has the path as a C string.
    unsafe { libc::dlopen(export.library as *const c_char, libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
}

unsafe fn resolve(export: &Export, library: *mut c_void) -> Option<&'static Target> {
    // SAFETY: the front has the name as a C string, and the handle is open or null.
    let (name, real) =
        unsafe { (crate::text_at(export.name as u64)?, real_dlsym(library, export.name as _)) };
    if real.is_null() {
        // SAFETY: takes nothing. This clears the error, which is not the program's.
        unsafe { libc::dlerror() };
        return None;
    }
    let target = Target::new(name, real as usize, description::find(name), None);
    export.target.store(std::ptr::from_ref(target) as usize, Ordering::Release);
    targets::add_export(target, export.stub);
    added_waits::consider(target);
    capture::consider(target);
    Some(target)
}

/// glibc's own. The plain name may be a layer's, which would answer with its hooks.
unsafe fn real_dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    const VERSION: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    static FUNCTION: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the names are C strings, and what is found is `dlsym`.
    unsafe {
        if FUNCTION.load(Ordering::Relaxed) == 0 {
            // From glibc 2.34 on it is in libc, on which libdl depends. A guest may then lack libdl.
            let find_in = |name: &CStr| {
                let home = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
                (!home.is_null()).then(|| libc::dlvsym(home, c"dlsym".as_ptr(), VERSION.as_ptr()) as usize)
            };
            FUNCTION.store(
                find_in(c"libdl.so.2").or_else(|| find_in(c"libc.so.6")).unwrap_or(0),
                Ordering::Relaxed,
            );
        }
        type Dlsym = Option<unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void>;
        match std::mem::transmute::<usize, Dlsym>(FUNCTION.load(Ordering::Relaxed)) {
            Some(dlsym) if !library.is_null() => dlsym(library, name),
            _ => std::ptr::null_mut(),
        }
    }
}

//! The dynamic loader. Nothing that it opens is ever closed.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

#[derive(Clone, Copy)]
pub(crate) struct Library(*mut c_void);

// SAFETY: the loader's handles may be used from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// All that is linked, in the order in which a program's symbols are searched: preloaded libraries first.
    pub const ALL_LINKED: Library = Library(libc::RTLD_DEFAULT);

    /// Opens a file, or searches for a name that has no slash. Fails with the loader's text.
    pub fn open(name: &Path) -> Result<Library, String> {
        Library::open_with(name, libc::RTLD_NOW)
    }

    /// Opens it as if the program had been linked with it, so that a preloaded library finds it as the next.
    pub fn link(name: &Path) -> Result<Library, String> {
        Library::open_with(name, libc::RTLD_NOW | libc::RTLD_GLOBAL)
    }

    /// What the loader would give for this name, if that has been loaded already.
    pub fn already_open(name: &str) -> Option<Library> {
        Library::open_with(Path::new(name), libc::RTLD_NOW | libc::RTLD_NOLOAD).ok()
    }

    fn open_with(name: &Path, flags: libc::c_int) -> Result<Library, String> {
        let name = CString::new(name.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the name is a C string. Running the library's constructors is the point.
        let handle = unsafe { libc::dlopen(name.as_ptr(), flags) };
        if handle.is_null() {
            // SAFETY: dlerror returns a C string, which is copied at once, or null if a library is merely not loaded.
            let text = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text)) };
            return Err(text.unwrap_or_default().to_string_lossy().into_owned());
        }
        Ok(Library(handle))
    }

    /// The address of an exported symbol, or null.
    pub fn symbol(self, name: &str) -> *mut c_void {
        // SAFETY: the handle is open and the name is a C string.
        CString::new(name).map_or(null_mut(), |name| unsafe { libc::dlsym(self.0, name.as_ptr()) })
    }

    /// The file that was opened, with links resolved.
    pub fn file(self) -> Option<PathBuf> {
        /// The start of glibc's `struct link_map`.
        #[repr(C)]
        struct LinkMap {
            base: usize,
            name: *const libc::c_char,
        }
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: the handle is open, and on success the loader gives its own entry, which stays.
        unsafe {
            let found = libc::dlinfo(self.0, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
            found.then(|| resolved(CStr::from_ptr((*map).name)))
        }
    }
}

/// The file that holds `address`, with links resolved.
pub(crate) fn file_of(address: *mut c_void) -> Option<PathBuf> {
    // SAFETY: dladdr accepts any address, and on success names a file that stays loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| resolved(CStr::from_ptr(info.dli_fname)))
    }
}

fn resolved(name: &CStr) -> PathBuf {
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// Whether the loader's text says only that it found no file of that name.
pub fn loader_found_no_file(name: &str, refusal: &str) -> bool {
    refusal.starts_with(&format!("{name}: cannot open shared object file: No such file"))
}

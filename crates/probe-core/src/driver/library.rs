//! Opening libcuda and finding its symbols.
//!
//! cudarc's loader is not used: it prefers a stray `libcuda.so`, and panics on a missing symbol.

use super::abi::{Call, NAMES};
use super::{Code, Error, Result, output};
use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Hears of each call before it is entered and after it returns.
pub trait Watcher: Sync {
    fn enter(&self, _call: &str) {}
    fn leave(&self, _call: &str, _code: i32) {}
}

pub struct Unwatched;

impl Watcher for Unwatched {}

/// An open libcuda. It is never closed.
pub struct Driver {
    handle: AtomicPtr<c_void>,
    entries: [AtomicPtr<c_void>; NAMES.len()],
    watcher: &'static dyn Watcher,
}

impl Driver {
    /// Opens `path`, or the `libcuda.so.1` that any CUDA program would get. Fails with the loader's text.
    pub fn open(path: Option<&Path>, watcher: &'static dyn Watcher) -> std::result::Result<Driver, String> {
        // Without a slash, the loader would search for the name instead of opening that file.
        let name = path.map_or("libcuda.so.1".into(), |path| Path::new(".").join(path));
        let c_name = CString::new(name.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        watcher.enter("dlopen");
        // SAFETY: the name is a C string. Running the library's constructors is the point.
        let handle = unsafe { libc::dlopen(c_name.as_ptr(), libc::RTLD_NOW) };
        // SAFETY: after a failed dlopen, dlerror returns a C string, which is copied at once.
        let failure = handle
            .is_null()
            .then(|| unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy().into_owned());
        watcher.leave("dlopen", failure.is_some().into());
        if let Some(text) = failure {
            return Err(text);
        }
        let entries = [const { AtomicPtr::new(null_mut()) }; NAMES.len()];
        let driver = Driver { handle: handle.into(), entries, watcher };
        if driver.symbol("cuInit").is_null() {
            return Err(format!("{} has no cuInit, so it is not a CUDA driver", name.display()));
        }
        Ok(driver)
    }

    /// The file that `cuInit` comes from, with links resolved.
    pub fn path(&self) -> Option<PathBuf> {
        // SAFETY: dladdr accepts any address, and on success names a file that stays loaded.
        let name = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            let found = libc::dladdr(self.symbol("cuInit"), &mut info) != 0 && !info.dli_fname.is_null();
            found.then(|| CStr::from_ptr(info.dli_fname))?
        };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        Some(path.canonicalize().unwrap_or_else(|_| path.into()))
    }

    /// The address of an exported symbol, or null.
    pub fn symbol(&self, name: &str) -> *mut c_void {
        // SAFETY: the handle is open and the name is a C string.
        CString::new(name)
            .map_or(null_mut(), |name| unsafe { libc::dlsym(self.handle.load(Relaxed), name.as_ptr()) })
    }

    /// The same driver, with the entry points that probes rely on most taken from `cuGetProcAddress`,
    /// as the CUDA runtime takes them. This makes one call for each.
    pub fn through_proc_address(&self) -> Result<Driver> {
        const ABI_VERSION: i32 = 11030;
        let entries = std::array::from_fn(|call| self.entries[call].load(Relaxed).into());
        let driver = Driver { handle: self.handle.load(Relaxed).into(), entries, watcher: self.watcher };
        for (call, name) in [
            (Call::cuMemAlloc_v2, c"cuMemAlloc"),
            (Call::cuMemcpyHtoD_v2, c"cuMemcpyHtoD"),
            (Call::cuMemcpyDtoH_v2, c"cuMemcpyDtoH"),
            (Call::cuLaunchKernel, c"cuLaunchKernel"),
            (Call::cuCtxSynchronize, c"cuCtxSynchronize"),
            (Call::cuMemFree_v2, c"cuMemFree"),
        ] {
            // SAFETY: the name is a C string, and at this version it stands for the declared signature.
            let entry = output(null_mut(), |entry| unsafe {
                self.cuGetProcAddress(name.as_ptr(), entry, ABI_VERSION, 0)
            })?;
            if entry.is_null() {
                return Err(Error { call: "cuGetProcAddress", code: Code::NOT_FOUND, missing: false });
            }
            driver.entries[call as usize].store(entry, Relaxed);
        }
        Ok(driver)
    }

    /// The driver's words for a code, if it has any.
    pub fn error_text(&self, code: Code) -> Option<String> {
        // SAFETY: the driver writes one pointer.
        let text = output(null(), |text| unsafe { self.cuGetErrorString(code, text) }).ok()?;
        // SAFETY: a non-null result is a static C string.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    }

    pub(super) fn watcher(&self) -> &'static dyn Watcher {
        self.watcher
    }

    pub(super) fn enter(&self, call: Call) -> Result<*mut c_void> {
        let (name, entry) = (NAMES[call as usize], &self.entries[call as usize]);
        // Before the look-up, since layers that hook dlsym can hang there too.
        self.watcher.enter(name);
        if entry.load(Relaxed).is_null() {
            entry.store(self.symbol(name), Relaxed);
        }
        if entry.load(Relaxed).is_null() {
            self.watcher.leave(name, Code::NOT_FOUND.0);
            return Err(Error::missing(name));
        }
        Ok(entry.load(Relaxed))
    }

    pub(super) fn leave(&self, call: Call, code: Code) -> Result<()> {
        let call = NAMES[call as usize];
        self.watcher.leave(call, code.0);
        if code == Code::SUCCESS { Ok(()) } else { Err(Error { call, code, missing: false }) }
    }
}

//! Opening libcuda and finding its symbols.
//!
//! cudarc's loader is not used: it prefers a stray `libcuda.so`, and panics on a missing symbol.

use super::code::{Code, Error, Result};
use super::jit;
use super::loader::{Library, file_of};
use super::table::{Call, NAMES};
use std::cell::Cell;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Hears of each call before it is entered and after it returns.
pub trait Watcher: Sync {
    /// This thread is about to enter a call.
    fn enter(&self, _call: &str) {}
    /// The call has returned this code.
    fn leave(&self, _call: &str, _code: i32) {}
}

/// For a [`Driver`] whose calls nobody needs to hear of.
pub struct Unwatched;

impl Watcher for Unwatched {}

thread_local! {
    static LATEST_CALL: Cell<&'static str> = const { Cell::new("none") };
}

/// An open libcuda. It is never closed.
pub struct Driver {
    library: Library,
    entries: [AtomicPtr<c_void>; NAMES.len()],
    watcher: &'static dyn Watcher,
}

impl Driver {
    /// Opens `path` with the [JIT libraries](jit::beside) that lie beside it, or else the `libcuda.so.1`
    /// that any CUDA program would get. Fails with the loader's text.
    #[doc(alias = "dlopen")]
    pub fn open(path: Option<&Path>, watcher: &'static dyn Watcher) -> std::result::Result<Driver, String> {
        // Without a slash, the loader would search for the name instead of opening that file.
        let name = path.map_or("libcuda.so.1".into(), |path| Path::new(".").join(path));
        watcher.enter("dlopen");
        if path.is_some() {
            jit::load_beside(&name);
        }
        let opened = Library::open(&name);
        watcher.leave("dlopen", opened.is_err().into());
        let entries = [const { AtomicPtr::new(null_mut()) }; NAMES.len()];
        let driver = Driver { library: opened?, entries, watcher };
        if driver.symbol("cuInit").is_null() {
            return Err(format!("{} has no cuInit, so it is not a CUDA driver", name.display()));
        }
        Ok(driver)
    }

    /// The file that `cuInit` comes from, with links resolved.
    pub fn path(&self) -> Option<PathBuf> {
        file_of(self.symbol("cuInit"))
    }

    /// The address of an exported symbol, or null.
    pub fn symbol(&self, name: &str) -> *mut c_void {
        self.library.symbol(name)
    }

    /// The symbol of the latest call that this thread made.
    pub(crate) fn latest_call(&self) -> &'static str {
        LATEST_CALL.get()
    }

    /// The same driver, but for these entry points.
    pub(super) fn with_entries(&self, replaced: &[(Call, *mut c_void)]) -> Driver {
        let entries: [AtomicPtr<_>; NAMES.len()] =
            std::array::from_fn(|call| self.entries[call].load(Relaxed).into());
        for &(call, entry) in replaced {
            entries[call as usize].store(entry, Relaxed);
        }
        Driver { library: self.library, entries, watcher: self.watcher }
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
        LATEST_CALL.set(call);
        self.watcher.leave(call, code.0);
        if code == Code::SUCCESS { Ok(()) } else { Err(Error { call, code, missing: false }) }
    }
}

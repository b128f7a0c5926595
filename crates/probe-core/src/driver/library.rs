//! Opening libcuda and finding its symbols.
//!
//! cudarc's loader is not used: it prefers a stray `libcuda.so`, and panics on a missing symbol.

use super::arguments::Arguments;
use super::code::{Code, Error, Result};
use super::jit;
use super::loader::{Library, file_of};
use super::route::Route;
use super::table::{Call, ROWS, name_in, row_of};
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

    /// Whether [`Watcher::enter_with`] and [`Watcher::leave_with`] are to get any text. Formatting it takes
    /// time, which may hide a race.
    fn wants_arguments(&self) -> bool {
        false
    }
    /// [`Watcher::enter`], with a space and `name=value` for each argument.
    fn enter_with(&self, call: &str, _arguments: &str) {
        self.enter(call);
    }
    /// [`Watcher::leave`], with the address or handle that the call gave, in the same form.
    fn leave_with(&self, call: &str, code: i32, _output: &str) {
        self.leave(call, code);
    }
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
    /// Where the direct route finds its calls: the library, or all that is linked.
    scope: Library,
    pub(super) route: Route,
    entries: [AtomicPtr<c_void>; ROWS],
    /// The rows whose look-up has failed. That is reported only if the call is needed.
    pub(super) failed_lookups: Vec<(usize, Error)>,
    watcher: &'static dyn Watcher,
}

impl Driver {
    /// Opens `path` with the [JIT libraries](jit::beside) that lie beside it. Without a path, the calls are
    /// those that a program linked with `libcuda.so.1` would get, so a preloaded library comes first. Fails with
    /// the loader's text.
    #[doc(alias = "dlopen")]
    pub fn open(path: Option<&Path>, watcher: &'static dyn Watcher) -> std::result::Result<Driver, String> {
        // Without a slash, the loader would search for the name instead of opening that file.
        let name = path.map_or("libcuda.so.1".into(), |path| Path::new(".").join(path));
        watcher.enter("dlopen");
        let opened = if path.is_some() {
            jit::load_beside(&name);
            Library::open(&name)
        } else {
            Library::link(&name)
        };
        watcher.leave("dlopen", opened.is_err().into());
        let library = opened?;
        let scope = if path.is_some() { library } else { Library::ALL_LINKED };
        if scope.symbol("cuInit").is_null() {
            return Err(format!("{} has no cuInit, so it is not a CUDA driver", name.display()));
        }
        Ok(Driver::new(library, scope, Route::Direct, watcher))
    }

    fn new(library: Library, scope: Library, route: Route, watcher: &'static dyn Watcher) -> Driver {
        let entries = [const { AtomicPtr::new(null_mut()) }; ROWS];
        Driver { library, scope, route, entries, failed_lookups: Vec::new(), watcher }
    }

    /// The library's own exported calls, whatever is preloaded. The CUDA runtime starts from these. Makes no call.
    pub fn without_preloads(&self) -> Driver {
        Driver::new(self.library, self.library, Route::Direct, self.watcher)
    }

    /// The file that the library's `cuInit` comes from, with links resolved.
    pub fn path(&self) -> Option<PathBuf> {
        file_of(self.library.symbol("cuInit"))
    }

    /// The address at which the direct route finds a symbol, or null.
    pub fn symbol(&self, name: &str) -> *mut c_void {
        self.scope.symbol(name)
    }

    /// The symbol of the latest call that this thread made, or could not find.
    pub(crate) fn latest_call(&self) -> &'static str {
        LATEST_CALL.get()
    }

    /// The same library, with no entry point known yet.
    pub(super) fn without_entries(&self, route: Route) -> Driver {
        Driver::new(self.library, self.scope, route, self.watcher)
    }

    /// A copy of this driver, with these entry points replaced.
    pub(super) fn with_entries(&self, replaced: &[(Call, *mut c_void)]) -> Driver {
        let driver =
            Driver { failed_lookups: self.failed_lookups.clone(), ..self.without_entries(self.route) };
        for (row, entry) in self.entries.iter().enumerate() {
            driver.set_entry(row, entry.load(Relaxed));
        }
        for &(call, entry) in replaced {
            driver.set_entry(call as usize, entry);
        }
        driver
    }

    /// Null if it is not known yet, or was not given.
    pub(super) fn entry(&self, row: usize) -> *mut c_void {
        self.entries[row].load(Relaxed)
    }

    pub(super) fn set_entry(&self, row: usize, entry: *mut c_void) {
        self.entries[row].store(entry, Relaxed);
    }

    /// Whether a call of the table can be made by this driver's route. Makes no call.
    pub fn has(&self, symbol: &str) -> bool {
        match (self.route, row_of(symbol)) {
            (Route::Runtime, Some(row)) => {
                !self.entries[row].load(Relaxed).is_null() || self.failed_lookup(row).is_some()
            }
            _ => !self.symbol(symbol).is_null(),
        }
    }

    fn failed_lookup(&self, row: usize) -> Option<Error> {
        self.failed_lookups.iter().find(|(failed, _)| *failed == row).map(|(_, error)| *error)
    }

    /// Makes a call that is not in the table, such as one of the CUDA runtime. It is traced, and named in
    /// a verdict, like any other.
    pub fn watched_call(&self, name: &'static str, call: impl FnOnce() -> Code) -> Result<()> {
        self.watcher.enter(name);
        self.leave_by_name(name, call(), "")
    }

    pub(super) fn watcher(&self) -> &'static dyn Watcher {
        self.watcher
    }

    /// # Safety
    /// The arguments must be valid for the call.
    #[inline(never)]
    pub(super) unsafe fn enter(&self, call: Call, arguments: &Arguments) -> Result<*mut c_void> {
        let (name, entry) = (name_in(call as usize), &self.entries[call as usize]);
        // SAFETY: the caller vouches for them.
        let inputs = self.watcher.wants_arguments().then(|| unsafe { arguments.inputs() });
        // Before the look-up, since layers that hook dlsym can hang there too.
        self.watcher.enter_with(name, inputs.as_deref().unwrap_or_default());
        if entry.load(Relaxed).is_null() && self.route == Route::Direct {
            entry.store(self.symbol(name), Relaxed);
        }
        if entry.load(Relaxed).is_null() {
            LATEST_CALL.set(name);
            self.watcher.leave(name, Code::NOT_FOUND.0);
            return Err(self.failed_lookup(call as usize).unwrap_or(Error::missing(name)));
        }
        Ok(entry.load(Relaxed))
    }

    /// # Safety
    /// As for [`Driver::enter`].
    #[inline(never)]
    pub(super) unsafe fn leave(&self, call: Call, code: Code, arguments: &Arguments) -> Result<()> {
        let has_output = code == Code::SUCCESS && self.watcher.wants_arguments();
        // SAFETY: the caller vouches for them, and the call has succeeded.
        let output = has_output.then(|| unsafe { arguments.output() });
        self.leave_by_name(name_in(call as usize), code, output.as_deref().unwrap_or_default())
    }

    fn leave_by_name(&self, call: &'static str, code: Code, output: &str) -> Result<()> {
        LATEST_CALL.set(call);
        self.watcher.leave_with(call, code.0, output);
        if code == Code::SUCCESS { Ok(()) } else { Err(Error { call, code, missing: false }) }
    }
}

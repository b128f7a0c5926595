//! Opening libcuda and finding its symbols.
//!
//! cudarc's loader is not used: it prefers a stray `libcuda.so`, and panics on a missing symbol.

use crate::abi::{VERSIONS, index_of, name_at};
use crate::description::Work;
use crate::loader::{Library, file_of};
use crate::vendor::{COUNTERPARTS, Runtime, runtime_counterpart};
use crate::{Code, Error, Result, Route, Values, described, jit, trace};
use std::cell::Cell;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

/// Hears of each call before it is entered and after it returns.
pub trait Watcher: Sync {
    /// This thread is about to enter a call. `arguments` has a space and `name=value` for each.
    fn enter(&self, _call: &str, _arguments: &str) {}
    /// The call has returned this code, and given these answers.
    fn leave(&self, _call: &str, _code: i32, _answers: &str) {}
    /// The call that is entered next queues this.
    fn queue(&self, _work: Work) {}
    /// Whether the arguments and answers are to be given. Formatting them takes time, which may hide a race.
    fn wants_arguments(&self) -> bool {
        false
    }
}

/// For a [`Driver`] whose calls nobody needs to hear of.
pub struct Unwatched;

impl Watcher for Unwatched {}

thread_local! {
    static LATEST_CALL: Cell<&'static str> = const { Cell::new("none") };
}

static SUCCEEDED: [AtomicBool; VERSIONS.len()] = [const { AtomicBool::new(false) }; VERSIONS.len()];

/// An open libcuda. It is never closed.
pub struct Driver {
    library: Library,
    /// Where the direct route finds its calls: the library, or all that is linked.
    scope: Library,
    pub(crate) route: Route,
    entries: [AtomicPtr<c_void>; VERSIONS.len()],
    /// The calls whose look-up has failed. That is reported only if the call is needed.
    pub(crate) failed_lookups: Vec<(usize, Error)>,
    runtime: Option<&'static Runtime>,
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
        let library = watched_open(watcher, || {
            if path.is_none() {
                return Library::link(&name);
            }
            jit::load_beside(&name);
            Library::open(&name)
        })?;
        let scope = if path.is_some() { library } else { Library::ALL_LINKED };
        if scope.symbol("cuInit").is_null() {
            return Err(format!("{} has no cuInit, so it is not a CUDA driver", name.display()));
        }
        Ok(Driver::new(library, scope, Route::Direct, watcher))
    }

    fn new(library: Library, scope: Library, route: Route, watcher: &'static dyn Watcher) -> Driver {
        let entries = [const { AtomicPtr::new(null_mut()) }; VERSIONS.len()];
        Driver { library, scope, route, entries, failed_lookups: Vec::new(), runtime: None, watcher }
    }

    /// A driver whose entry points are a runtime's. `find` gives those by name.
    pub(crate) fn standing_in(
        runtime: &'static Runtime,
        find: &dyn Fn(&str) -> *mut c_void,
        watcher: &'static dyn Watcher,
    ) -> Driver {
        // By this route, a call that has no entry point is missing, and no symbol is looked for.
        let mut driver = Driver::new(Library::ALL_LINKED, Library::ALL_LINKED, Route::Runtime, watcher);
        driver.runtime = Some(runtime);
        for &(symbol, counterpart) in COUNTERPARTS {
            driver.set_entry(index_of(symbol).expect("probes make that call"), find(counterpart));
        }
        driver
    }

    /// The CUDA runtime that stands in for libcuda, if this comes from [`Driver::open_runtime`].
    pub fn runtime(&self) -> Option<&'static Runtime> {
        self.runtime
    }

    /// The name of the function that is really called.
    fn name_of_entry(&self, index: usize) -> &'static str {
        let symbol = name_at(index);
        self.runtime.and_then(|_| runtime_counterpart(symbol)).unwrap_or(symbol)
    }

    /// The library's own exported calls, whatever is preloaded. The CUDA runtime starts from these. Makes no call.
    pub fn without_preloads(&self) -> Driver {
        Driver::new(self.library, self.library, Route::Direct, self.watcher)
    }

    /// The file that the library's `cuInit` comes from, with links resolved.
    pub fn path(&self) -> Option<PathBuf> {
        file_of(self.library.symbol("cuInit"))
    }

    /// Whether a library that asks the loader for `libcuda.so.1` gets this one. A file that was opened by its path is
    /// found only if it has that name inside it, or lies on the search path.
    pub fn is_found_by_name(&self) -> bool {
        Library::already_open("libcuda.so.1").is_some_and(|found| found.file() == self.library.file())
    }

    /// The address at which the direct route finds a symbol, or null.
    pub fn symbol(&self, name: &str) -> *mut c_void {
        self.scope.symbol(name)
    }

    /// The symbol of the latest call that this thread made, or could not find.
    pub fn latest_call(&self) -> &'static str {
        LATEST_CALL.get()
    }

    /// Whether this process has made that call with success.
    pub fn has_succeeded(&self, symbol: &str) -> bool {
        index_of(symbol).is_some_and(|index| SUCCEEDED[index].load(Relaxed))
            || described::has_succeeded(symbol)
    }

    /// The same library, with no entry point known yet.
    pub(crate) fn without_entries(&self, route: Route) -> Driver {
        Driver::new(self.library, self.scope, route, self.watcher)
    }

    /// A copy of this driver, with these entry points replaced.
    pub(crate) fn with_entries(&self, replaced: &[(usize, *mut c_void)]) -> Driver {
        let driver =
            Driver { failed_lookups: self.failed_lookups.clone(), ..self.without_entries(self.route) };
        for (index, entry) in self.entries.iter().enumerate() {
            driver.set_entry(index, entry.load(Relaxed));
        }
        for &(index, entry) in replaced {
            driver.set_entry(index, entry);
        }
        driver
    }

    /// Null if it is not known yet, or was not given.
    pub(crate) fn entry(&self, index: usize) -> *mut c_void {
        self.entries[index].load(Relaxed)
    }

    pub(crate) fn set_entry(&self, index: usize, entry: *mut c_void) {
        self.entries[index].store(entry, Relaxed);
    }

    /// Whether one of [`NAMES`](crate::abi::NAMES) can be made by this driver's route. Makes no call.
    pub fn has(&self, symbol: &str) -> bool {
        match (self.route, index_of(symbol)) {
            (Route::Runtime, Some(index)) => {
                !self.entries[index].load(Relaxed).is_null() || self.failed_lookup(index).is_some()
            }
            _ => !self.symbol(symbol).is_null(),
        }
    }

    fn failed_lookup(&self, index: usize) -> Option<Error> {
        self.failed_lookups.iter().find(|(failed, _)| *failed == index).map(|(_, error)| *error)
    }

    /// Makes a call that has no row. It is traced, and named in a verdict, like any other.
    pub fn watched_call(&self, name: &'static str, call: impl FnOnce() -> Code) -> Result<()> {
        self.watcher.enter(name, "");
        self.leave_by_name(name, call(), "")
    }

    pub(crate) fn watcher(&self) -> &'static dyn Watcher {
        self.watcher
    }

    #[inline(never)]
    pub(crate) fn enter(&self, index: usize, work: Option<Work>, values: Values) -> Result<*mut c_void> {
        let (name, entry) = (self.name_of_entry(index), &self.entries[index]);
        if let Some(work) = work {
            self.watcher.queue(work);
        }
        let inputs = if self.watcher.wants_arguments() { trace::inputs(values) } else { String::new() };
        // Before the look-up, since layers that hook dlsym can hang there too.
        self.watcher.enter(name, &inputs);
        if entry.load(Relaxed).is_null() && self.route == Route::Direct {
            entry.store(self.symbol(name), Relaxed);
        }
        if entry.load(Relaxed).is_null() {
            LATEST_CALL.set(name);
            self.watcher.leave(name, Code::NOT_FOUND.0, "");
            return Err(self.failed_lookup(index).unwrap_or(Error::missing(name)));
        }
        Ok(entry.load(Relaxed))
    }

    #[inline(never)]
    pub(crate) fn leave(&self, index: usize, code: Code, values: Values) -> Result<()> {
        SUCCEEDED[index].fetch_or(code == Code::SUCCESS, Relaxed);
        let has_answers = code == Code::SUCCESS && self.watcher.wants_arguments();
        let answers = if has_answers { trace::answers(values) } else { String::new() };
        self.leave_by_name(self.name_of_entry(index), code, &answers)
    }

    pub(crate) fn leave_by_name(&self, call: &'static str, code: Code, answers: &str) -> Result<()> {
        leave(self.watcher, call, code, answers)
    }
}

pub(crate) fn leave(watcher: &dyn Watcher, call: &'static str, code: Code, answers: &str) -> Result<()> {
    LATEST_CALL.set(call);
    watcher.leave(call, code.0, answers);
    if code == Code::SUCCESS { Ok(()) } else { Err(Error { call, code, missing: false }) }
}

/// A library's constructors may hang or crash, like any call.
pub(crate) fn watched_open(
    watcher: &dyn Watcher,
    open: impl FnOnce() -> std::result::Result<Library, String>,
) -> std::result::Result<Library, String> {
    watcher.enter("dlopen", "");
    let opened = open();
    watcher.leave("dlopen", opened.is_err().into(), "");
    opened
}

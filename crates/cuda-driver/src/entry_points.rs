//! What the library says about itself: its entry points, and its text for an error code.

use crate::abi::{VERSIONS, base_name, index_of, name_at};
use crate::code::{UNANSWERED, or_if_missing, output};
use crate::{Code, Driver, Error, Result, Route};
use cudarc::driver::sys::{CUdriverProcAddress_flags as Flags, CUdriverProcAddressQueryResult as Status};
use std::ffi::{CStr, CString, c_void};
use std::ptr::{null, null_mut};

/// What the null stream stands for in a call that has been looked up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DefaultStream {
    /// The context's one legacy stream.
    Legacy = Flags::CU_GET_PROC_ADDRESS_DEFAULT as isize,
    /// A stream of the calling thread's own.
    PerThread = Flags::CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM as isize,
}

/// The answer of `cuGetProcAddress_v2`.
pub struct Lookup {
    /// Null if it gave none.
    pub entry: *mut c_void,
    /// A `CUdriverProcAddressQueryResult`.
    pub status: i32,
}

impl Lookup {
    /// The status for a name that the driver does not know.
    pub const SYMBOL_NOT_FOUND: i32 = Status::CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND as i32;
    /// The status for a call that came after the version that was asked for.
    pub const VERSION_NOT_SUFFICIENT: i32 = Status::CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT as i32;

    /// Whether it gave a pointer.
    pub fn is_found(&self) -> bool {
        !self.entry.is_null()
    }
}

impl Driver {
    /// Asks for a call by its name without `_v2`, in the form that it had in that version of CUDA.
    #[doc(alias = "cuGetProcAddress")]
    pub fn look_up(&self, name: &str, version: i32, stream: DefaultStream) -> Result<Lookup> {
        let name = CString::new(name).expect("a call's name has no zero byte");
        let mut status = UNANSWERED as i32;
        // SAFETY: the name is a C string; the driver writes one pointer and one integer.
        let entry = output(null_mut(), |entry| unsafe {
            self.cuGetProcAddress_v2(name.as_ptr(), entry, version, stream as u64, &mut status)
        })?;
        Ok(Lookup { entry, status })
    }

    /// The same library by [`Route::Runtime`]. Like the runtime, this looks up at once every call that a
    /// driver for CUDA `api` has. A call that is not found counts as missing. If a look-up fails, its error is
    /// given only when that call is made.
    pub fn by_runtime_route(&self, api: i32, stream: DefaultStream) -> Driver {
        const FIRST_WITH_PER_THREAD_CALLS: i32 = 7000;
        let exported = self.without_preloads();
        let source = if self.route == Route::Direct { &exported } else { self };
        let mut driver = self.without_entries(Route::Runtime);
        for (index, &first_version) in VERSIONS.iter().enumerate() {
            let mut version = i32::from(first_version);
            if stream == DefaultStream::PerThread {
                version = version.max(FIRST_WITH_PER_THREAD_CALLS);
            }
            if version > api {
                continue;
            }
            match source.look_up(base_name(name_at(index)), version, stream) {
                Ok(found) => driver.set_entry(index, found.entry),
                // Before CUDA 12, that was the answer for an unknown name.
                Err(error) if error.code == Code::NOT_FOUND => {}
                Err(error) => driver.failed_lookups.push((index, error)),
            }
        }
        driver
    }

    /// [`Driver::by_runtime_route`], or else why the library does not offer that route.
    pub fn offered_runtime_route(&self, api: i32) -> std::result::Result<Driver, &'static str> {
        if api < 12000 {
            return Err("the runtime's route needs a driver for CUDA 12 or later");
        }
        if !self.without_preloads().has("cuGetProcAddress_v2") {
            return Err("the runtime's route needs cuGetProcAddress_v2, which the library lacks");
        }
        let looked_up = self.by_runtime_route(api, DefaultStream::Legacy);
        if !looked_up.has("cuLibraryLoadData") || !looked_up.has("cuLibraryGetKernel") {
            return Err(
                "the runtime's route needs cuLibraryLoadData and cuLibraryGetKernel, and the library lacks one",
            );
        }
        Ok(looked_up)
    }

    /// For a driver by the runtime's route: whether the direct one finds each call of CUDA `api` at the same
    /// address. Makes no call.
    pub fn has_direct_addresses(&self, api: i32) -> bool {
        let mut due = (0..VERSIONS.len()).filter(|&index| i32::from(VERSIONS[index]) <= api);
        due.all(|index| self.entry(index) == self.symbol(name_at(index)))
    }

    /// The same library by [`Route::Direct`]. Makes no call.
    pub fn by_direct_route(&self) -> Driver {
        self.without_entries(Route::Direct)
    }

    /// Makes a call that has two forms, by whichever the library has. The runtime's route prefers the newer.
    pub(crate) fn older_or_newer(
        &self,
        older: impl FnOnce() -> Result<()>,
        newer: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match self.route {
            Route::Direct => or_if_missing(older(), newer),
            Route::Runtime => or_if_missing(newer(), older),
        }
    }

    /// Looks up `cuCtxSynchronize` at `version`, and calls it with [`Context::address`](crate::Context::address).
    /// Before CUDA 13 the call has no parameter, and so ignores the context.
    pub fn context_synchronize_as_of(&self, version: i32, context: u64) -> Result<()> {
        let found = self.look_up("cuCtxSynchronize", version, DefaultStream::Legacy)?;
        if !found.is_found() {
            return Err(Error::missing("cuCtxSynchronize"));
        }
        // SAFETY: every form of the call takes a context or nothing, and a C function ignores a surplus argument.
        let call = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(u64) -> Code>(found.entry) };
        self.watched_call("cuCtxSynchronize", || call(context))
    }

    /// The same driver, with the entry points that probes rely on most taken from `cuGetProcAddress`,
    /// as the CUDA runtime takes them. This makes one call for each.
    #[doc(alias = "cuGetProcAddress")]
    pub fn through_proc_address(&self) -> Result<Driver> {
        const ABI_VERSION: i32 = 11030;
        let mut entries = Vec::new();
        for symbol in [
            "cuMemAlloc_v2",
            "cuMemcpyHtoD_v2",
            "cuMemcpyDtoH_v2",
            "cuLaunchKernel",
            "cuCtxSynchronize",
            "cuMemFree_v2",
        ] {
            // A library may have only a newer form, which then stands in as usual.
            let Some(index) = index_of(symbol).filter(|_| self.has(symbol)) else { continue };
            let name = CString::new(base_name(symbol)).expect("a call's name has no zero byte");
            // SAFETY: the name is a C string, and at this version it stands for the declared signature.
            let entry = output(null_mut(), |entry| unsafe {
                self.older_or_newer(
                    || self.cuGetProcAddress(name.as_ptr(), entry, ABI_VERSION, 0),
                    || self.cuGetProcAddress_v2(name.as_ptr(), entry, ABI_VERSION, 0, &mut 0),
                )
            })?;
            if entry.is_null() {
                return Err(Error { call: self.latest_call(), code: Code::NOT_FOUND, missing: false });
            }
            entries.push((index, entry));
        }
        Ok(self.with_entries(&entries))
    }

    /// The driver's text for an error code. If the driver does not know the code, as many layers do not, this
    /// is the code's name.
    #[doc(alias = "cuGetErrorString")]
    pub fn error_text(&self, code: Code) -> Option<String> {
        let text = self.own_error_text(code);
        let says_something = |text: &String| {
            let text = text.to_ascii_lowercase();
            let is_vague = text.is_empty() || text.contains("unknown") || text.contains("unrecogni");
            !is_vague || code == Code::UNKNOWN
        };
        text.filter(says_something).or_else(|| code.name())
    }

    fn own_error_text(&self, code: Code) -> Option<String> {
        if let Some(runtime) = self.runtime() {
            return runtime.error_text(code);
        }
        // SAFETY: the driver writes one pointer.
        let text = output(null(), |text| unsafe { self.cuGetErrorString(code, text) }).ok()?;
        // SAFETY: a non-null result is a static C string.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    }
}

//! Results of driver calls.

use super::table::version_of;
use cudarc::driver::sys::CUresult;

/// A `CUresult`, kept as a plain integer: a code that a Rust enum lacks would be undefined behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(pub i32);

macro_rules! codes {
    ($($name:ident = $theirs:ident,)*) => {
        impl Code {$(
            #[doc = concat!("`", stringify!($theirs), "`.")]
            pub const $name: Code = Code(CUresult::$theirs as i32);
        )*}
    };
}

codes! {
    SUCCESS = CUDA_SUCCESS,
    INVALID_VALUE = CUDA_ERROR_INVALID_VALUE,
    OUT_OF_MEMORY = CUDA_ERROR_OUT_OF_MEMORY,
    NOT_INITIALIZED = CUDA_ERROR_NOT_INITIALIZED,
    STUB_LIBRARY = CUDA_ERROR_STUB_LIBRARY,
    NO_DEVICE = CUDA_ERROR_NO_DEVICE,
    INVALID_DEVICE = CUDA_ERROR_INVALID_DEVICE,
    INVALID_IMAGE = CUDA_ERROR_INVALID_IMAGE,
    INVALID_SOURCE = CUDA_ERROR_INVALID_SOURCE,
    INVALID_CONTEXT = CUDA_ERROR_INVALID_CONTEXT,
    NO_BINARY_FOR_GPU = CUDA_ERROR_NO_BINARY_FOR_GPU,
    JIT_COMPILER_NOT_FOUND = CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
    UNSUPPORTED_PTX_VERSION = CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
    JIT_COMPILATION_DISABLED = CUDA_ERROR_JIT_COMPILATION_DISABLED,
    INVALID_HANDLE = CUDA_ERROR_INVALID_HANDLE,
    NOT_FOUND = CUDA_ERROR_NOT_FOUND,
    NOT_READY = CUDA_ERROR_NOT_READY,
    ILLEGAL_ADDRESS = CUDA_ERROR_ILLEGAL_ADDRESS,
    TOO_MANY_PEERS = CUDA_ERROR_TOO_MANY_PEERS,
    HOST_MEMORY_ALREADY_REGISTERED = CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
    HOST_MEMORY_NOT_REGISTERED = CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED,
    COOPERATIVE_LAUNCH_TOO_LARGE = CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE,
    STREAM_CAPTURE_UNSUPPORTED = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
    STREAM_CAPTURE_INVALIDATED = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
    GRAPH_EXEC_UPDATE_FAILURE = CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE,
    NOT_SUPPORTED = CUDA_ERROR_NOT_SUPPORTED,
    SYSTEM_DRIVER_MISMATCH = CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
    COMPAT_NOT_SUPPORTED = CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    UNKNOWN = CUDA_ERROR_UNKNOWN,
}

impl Code {
    /// Whether every later call in this process will fail too.
    pub fn is_sticky(self) -> bool {
        matches!(self.0, 214 | 220 | 226 | 700 | 702 | 710 | 714..=719 | 721 | 810 | 911)
    }
}

/// A call that failed, or that the library does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    /// Its symbol.
    pub call: &'static str,
    /// What it returned.
    pub code: Code,
    /// The library lacks the symbol. `code` is then `NOT_FOUND`.
    pub missing: bool,
}

/// What a driver call gives.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn missing(call: &'static str) -> Error {
        Error { call, code: Code::NOT_FOUND, missing: true }
    }

    /// Whether this is a missing symbol that a healthy driver may lack: one from CUDA 10 or later.
    pub fn is_optional_symbol(&self) -> bool {
        self.missing && version_of(self.call).is_some_and(|version| version >= 10_000)
    }
}

/// Turns a query's "not ready" into `false`.
pub(super) fn is_done(result: Result<()>) -> Result<bool> {
    match result {
        Err(error) if error.code == Code::NOT_READY => Ok(false),
        other => other.map(|()| true),
    }
}

/// Lets another name of the same call stand in, if the library lacks the first.
pub(super) fn or_if_missing(first: Result<()>, other: impl FnOnce() -> Result<()>) -> Result<()> {
    match first {
        Err(lacked) if lacked.missing => match other() {
            // Both are missing. Report the one that is not optional, if there is one, so that the case fails.
            Err(error) if error.is_optional_symbol() => Err(lacked),
            result => result,
        },
        result => result,
    }
}

/// The initial value of an output for which zero is a valid answer, so that a call which writes nothing shows.
pub(super) const UNANSWERED: u64 = 0x5aa5_5aa5_5aa5_5aa5;

/// Runs a call that fills in one value, and returns that value.
pub(super) fn output<T>(mut value: T, call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    call(&raw mut value).map(|()| value)
}

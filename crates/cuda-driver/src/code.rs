//! Results of driver calls.

use crate::abi::version_of;
use crate::{Code, description};

impl Code {
    /// As in `CUDA_ERROR_CONTEXT_IS_DESTROYED`. `None` for success, and for a code that CUDA does not have.
    pub fn name(self) -> Option<String> {
        description::CUresult.full_name(self.0.into()).filter(|_| self != Code::SUCCESS)
    }

    /// The code that the header calls `CUDA_ERROR_` and this.
    pub fn named(name: &str) -> Option<Code> {
        description::CUresult.value(&format!("ERROR_{name}")).map(|code| Code(code as i32))
    }

    /// Whether it says that the JIT is missing or switched off.
    pub fn means_no_jit(self) -> bool {
        matches!(self, Code::JIT_COMPILER_NOT_FOUND | Code::JIT_COMPILATION_DISABLED)
    }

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
    /// For a symbol that the library lacks.
    pub fn missing(call: &'static str) -> Error {
        Error { call, code: Code::NOT_FOUND, missing: true }
    }

    /// Whether this is a missing symbol that a healthy driver may lack: one from CUDA 10 or later.
    pub fn is_optional_symbol(&self) -> bool {
        self.missing && version_of(self.call).is_some_and(|version| version >= 10_000)
    }
}

/// Turns a query's "not ready" into `false`.
pub(crate) fn is_done(result: Result<()>) -> Result<bool> {
    match result {
        Err(error) if error.code == Code::NOT_READY => Ok(false),
        other => other.map(|()| true),
    }
}

/// Lets another name of the same call stand in, if the library lacks the first.
pub(crate) fn or_if_missing(first: Result<()>, other: impl FnOnce() -> Result<()>) -> Result<()> {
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
pub(crate) const UNANSWERED: u64 = 0x5aa5_5aa5_5aa5_5aa5;

/// Runs a call that fills in one value, and returns that value.
pub(crate) fn output<T>(mut value: T, call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    call(&raw mut value).map(|()| value)
}

//! The ways in which an experiment stops, and the lines that report them.

use crate::contract::{Head, Verdict, set_up};
use crate::driver::{Code, Driver, Error};
use crate::harness::{Message, as_diagnosis, tell_parent};
use crate::lab::data::ledger::Place;
use crate::say;
use std::panic::Location;
use std::sync::{Mutex, PoisonError};

/// What an experiment, a case or a part of one gives.
pub type Outcome<T = ()> = Result<T, Stop>;

/// Why an experiment or a case ends early.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stop {
    /// A call failed. The `?` operator makes this.
    Driver {
        /// Which call, and how.
        error: Error,
        /// The line of the `?`.
        line: u32,
    },
    /// There is nothing to test here.
    NoDriver {
        /// What follows `reason=` in the verdict.
        reason: &'static str,
        /// What to do about it.
        hint: String,
        /// The call that showed it, if one did.
        error: Option<Error>,
        /// Where it showed.
        line: u32,
    },
    /// The case cannot run here, for this reason.
    Skip(String),
    /// The failure has been reported already, as by [`Run::fail`](crate::Run::fail). Without such a
    /// report, this is a fault of the probe.
    Reported,
}

/// The latest place with each line number that a stop has come from, for finding that stop's file. A `Stop`
/// holds only the line, and adding a field would break the probes that match on it.
static PLACES: Mutex<Vec<Place>> = Mutex::new(Vec::new());

/// The caller's line, for a [`Stop`].
#[track_caller]
pub(crate) fn callers_line() -> u32 {
    let place = Location::caller();
    let mut places = PLACES.lock().unwrap_or_else(PoisonError::into_inner);
    places.retain(|known| known.line() != place.line());
    places.push(place);
    place.line()
}

fn file_with(line: u32) -> &'static str {
    let places = PLACES.lock().unwrap_or_else(PoisonError::into_inner);
    places.iter().find(|place| place.line() == line).map_or("unknown", |place| place.file())
}

impl From<Error> for Stop {
    /// Notes the place of the `?`.
    #[track_caller]
    fn from(error: Error) -> Stop {
        Stop::Driver { error, line: callers_line() }
    }
}

impl Stop {
    /// There is nothing to test here, for one of the reasons in [`set_up`].
    #[track_caller]
    pub fn no_driver(reason: &'static str, hint: impl Into<String>, error: Option<Error>) -> Stop {
        Stop::NoDriver { reason, hint: hint.into(), error, line: callers_line() }
    }

    /// If this is a failure, reports it and prints its lines.
    pub(crate) fn report(self, driver: &Driver) -> Option<Verdict> {
        let (verdict, error, line, hint) = match self {
            Stop::Driver { error, line } => (driver_error(error), Some(error), line, hint_for(error)),
            Stop::NoDriver { reason, hint, error, line } => {
                (Verdict::NoDriver { reason: reason.into() }, error, line, Some(hint))
            }
            Stop::Skip(_) | Stop::Reported => return None,
        };
        // Asking the driver for the error's text may hang.
        tell_parent(Message::Undiagnosed(verdict.clone()));
        let text = match (error, &verdict) {
            (Some(error), _) => as_diagnosis(|| describe(error, driver)),
            (None, Verdict::NoDriver { reason }) if reason == set_up::VERSION_MISMATCH => {
                "the JIT is of another version than libcuda".into()
            }
            (None, Verdict::NoDriver { reason }) if reason == set_up::UNFIT => {
                "the recording cannot run here".into()
            }
            (None, _) => "no kernel image is available for execution on the device".into(),
        };
        print_error(&text, line, hint.as_deref());
        tell_parent(Message::Failed(verdict.clone()));
        Some(verdict)
    }
}

pub(crate) fn driver_error(error: Error) -> Verdict {
    Verdict::DriverError { call: error.call.into(), code: error.code.0 }
}

/// `line` must come from [`callers_line`].
pub(crate) fn print_error(text: &str, line: u32, hint: Option<&str>) {
    say!("{} {text} at line {line}", Head::CudaError);
    say!("{} {}:{line}", Head::Source, file_with(line));
    if let Some(hint) = hint {
        say!("{} {hint}", Head::Hint);
    }
}

fn describe(error: Error, driver: &Driver) -> String {
    match error {
        Error { call, missing: true, .. } => format!("the library has no symbol {call}"),
        Error { call, code: Code::SUCCESS, .. } => format!("{call} returned success but no memory"),
        Error { call, code, .. } => {
            let wanted = driver.latest_call();
            let text = driver.error_text(code).unwrap_or_else(|| format!("error code {}", code.0));
            // The runtime's route keeps a failed look-up until its call is wanted.
            if call == "cuGetProcAddress_v2" && wanted != call {
                format!("looking up {wanted}: {text}")
            } else {
                text
            }
        }
    }
}

fn hint_for(error: Error) -> Option<String> {
    let makes_a_context = matches!(error.call, "cuDevicePrimaryCtxRetain" | "cuCtxCreate_v2");
    let hint = match error.code {
        Code::OUT_OF_MEMORY if makes_a_context => {
            "there is no room for a context, which takes some hundreds of megabytes; \
             look for a memory quota, and for other users of this GPU"
        }
        Code::OUT_OF_MEMORY => {
            "look for a memory quota, and for other users of this GPU; if you gave --size, ask for less"
        }
        Code(code) if makes_a_context && set_up::may_be_the_compute_mode(code) => {
            "the GPU gives no context, though its compute mode allows one; read the logs of the layer \
             and of the kernel, see that a vGPU has its licence, and run `cuprobe doctor`"
        }
        _ => return None,
    };
    Some(hint.into())
}

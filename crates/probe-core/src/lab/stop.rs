//! The ways in which an experiment stops.

use crate::driver::{Code, Driver, Error};
use crate::harness::{Event, Failure, send};
use crate::say;
use std::panic::Location;

pub type Outcome<T = ()> = Result<T, Stop>;

/// Why an experiment or a case ends early.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stop {
    Driver {
        error: Error,
        line: u32,
    },
    /// There is nothing to test here.
    NoDriver {
        reason: &'static str,
        hint: String,
        error: Option<Error>,
        line: u32,
    },
    Skip(String),
    /// The failure has been reported already.
    Reported,
}

impl From<Error> for Stop {
    /// Notes the line of the `?`.
    #[track_caller]
    fn from(error: Error) -> Stop {
        Stop::Driver { error, line: Location::caller().line() }
    }
}

impl Stop {
    /// Sends the failure, if this is one, then prints its lines: asking for the text may hang.
    pub(super) fn report(self, driver: &Driver) -> Option<Failure> {
        let (failure, error, line, hint) = match self {
            Stop::Driver { error, line } => {
                (Failure::driver_error(error.call, error.code.0), Some(error), line, None)
            }
            Stop::NoDriver { reason, hint, error, line } => {
                (Failure::no_driver(reason), error, line, Some(hint))
            }
            Stop::Skip(_) | Stop::Reported => return None,
        };
        send(Event::Failed(failure.clone()));
        let text = match error {
            None => "no kernel image is available for execution on the device".into(),
            Some(Error { call, missing: true, .. }) => format!("the library has no symbol {call}"),
            Some(Error { call, code: Code::SUCCESS, .. }) => format!("{call} returned success but no memory"),
            Some(Error { code, .. }) => {
                driver.error_text(code).unwrap_or_else(|| format!("error code {}", code.0))
            }
        };
        say!("CUDA_ERROR {text} at line {line}");
        if let Some(hint) = hint {
            say!("HINT {hint}");
        }
        Some(failure)
    }
}

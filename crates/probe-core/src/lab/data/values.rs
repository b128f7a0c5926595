//! Checking a call's answer: a plain value, or an error that must come.

use crate::contract::{Head, Verdict};
use crate::driver::{self, Code};
use crate::lab::names::is_one_word;
use crate::lab::run::Run;
use crate::lab::stop::{Outcome, Stop};
use crate::say;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::panic::Location;

/// What [`Run::check_value`] accepts: one value, or a range such as `1..=total`. A NaN is in no range.
pub trait Allowed<T>: Debug {
    /// Whether `value` is right.
    fn allows(&self, value: &T) -> bool;
}

impl<T: PartialEq + Debug> Allowed<T> for T {
    fn allows(&self, value: &T) -> bool {
        self == value
    }
}

impl<T: PartialOrd + Debug> Allowed<T> for RangeInclusive<T> {
    fn allows(&self, value: &T) -> bool {
        self.contains(value)
    }
}

impl Run {
    /// Ends the case with `wrong-value name=...` unless `got` is allowed. The name is one word.
    #[track_caller]
    pub fn check_value<T: Debug>(&self, name: &str, want: impl Allowed<T>, got: T) -> Outcome {
        assert!(is_one_word(name), "the name `{name}` is not one word");
        self.count_check();
        if want.allows(&got) {
            return Ok(());
        }
        print_wrong(&format!("name={name} exp={want:?} got={got:?}"));
        Err(self.fail(Verdict::WrongValue { name: name.into() }))
    }

    /// [`Run::check_fails`] for a mistake whose error code the API reference leaves open. Any error that is not
    /// sticky will do, and `usual` is what NVIDIA's driver gives.
    #[track_caller]
    pub fn check_refused<T>(&self, usual: Code, result: driver::Result<T>) -> Outcome {
        let code = match &result {
            Err(error) if error.code != Code::SUCCESS && !error.code.is_sticky() => error.code,
            _ => usual,
        };
        self.check_fails(code, result)
    }

    /// Ends the case with `wrong-error call=...` unless the call that gave `result` failed with `code`,
    /// as in `run.check_fails(Code::INVALID_VALUE, run.mem_alloc(0))`.
    #[track_caller]
    pub fn check_fails<T>(&self, code: Code, result: driver::Result<T>) -> Outcome {
        assert!(code != Code::SUCCESS, "success is no failure");
        let (call, got) = match result {
            Err(error) if error.missing => return Err(Stop::from(error)),
            Err(error) => (error.call, error.code),
            Ok(_) => (self.latest_call(), Code::SUCCESS),
        };
        self.count_check();
        self.session.state().is_beyond_use |= got.is_sticky();
        if got == code {
            return Ok(());
        }
        print_wrong(&format!("call={call} exp={} got={}", code.0, got.0));
        Err(self.fail(Verdict::WrongError { call: call.into(), expected: code.0, code: got.0 }))
    }
}

#[track_caller]
fn print_wrong(fields: &str) {
    let place = Location::caller();
    say!("{} {fields}", Head::Wrong);
    say!("{} {}:{}", Head::Source, place.file(), place.line());
}

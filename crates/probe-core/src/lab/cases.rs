//! Named cases.

use super::{Outcome, Run, Stop};
use crate::driver::Code;
use crate::harness::{Ending, Event, send};
use std::sync::atomic::Ordering::Relaxed;

pub type Case = (&'static str, fn(&Run) -> Outcome);

impl Run {
    pub fn cases(&self, cases: &[Case]) -> Outcome {
        cases.iter().try_for_each(|(name, case)| self.case(name, || case(self)))
    }

    /// Runs a case, if it is selected. Its failure stops the probe only if no other case may follow.
    pub fn case(&self, name: &str, case: impl FnOnce() -> Outcome) -> Outcome {
        let checks = self.checks();
        if self.within(name, 1, case)?.is_some() {
            send(Event::Ended(if self.checks() > checks {
                Ending::Passed
            } else {
                Ending::Skipped("it checked nothing".into())
            }));
        }
        Ok(())
    }

    /// Runs the first part of a case that [`Run::case`] will finish later. Gives `None` if the case
    /// is not selected, or has ended already by a skip or a failure.
    pub fn prepare<T>(&self, name: &str, first_part: impl FnOnce() -> Outcome<T>) -> Outcome<Option<T>> {
        let prepared = self.within(name, 0, first_part)?;
        send(Event::Within(String::new()));
        Ok(prepared)
    }

    fn within<T>(&self, name: &str, part: u32, body: impl FnOnce() -> Outcome<T>) -> Outcome<Option<T>> {
        if let Some(position) = self.session.case_names.iter().position(|known| *known == name) {
            if !self.flags().cases.contains(&self.session.case_names[position]) {
                return Ok(None);
            }
            // So that --case replays the data that the case had in a full run.
            self.session.serial.store((2 * position as u32 + part) << 20, Relaxed);
        }
        send(Event::Within(name.into()));
        let failures = self.failures();
        match body() {
            Ok(value) if self.failures() == failures => Ok(Some(value)),
            outcome => self.end_early(outcome.err(), failures).map(|()| None),
        }
    }

    fn end_early(&self, stop: Option<Stop>, failures_before: usize) -> Outcome {
        const NO_JIT: [Code; 2] = [Code::JIT_COMPILER_NOT_FOUND, Code::JIT_COMPILATION_DISABLED];
        let mut reason = String::new();
        match stop {
            Some(Stop::Skip(why)) => reason = why,
            Some(Stop::Driver { error, .. }) if error.is_optional_symbol() => {
                reason = format!("the library has no symbol {}", error.call)
            }
            // The first module did load, so only an image that is absent, or has no JIT, is excused.
            Some(Stop::NoDriver { error: Some(error), line, .. }) if !NO_JIT.contains(&error.code) => {
                self.settle(Err(Stop::Driver { error, line }))
            }
            Some(Stop::NoDriver { hint, error, .. }) => {
                // Once R580 has missed its JIT, it fails the next load too, even of a cubin.
                self.session.spoiled.fetch_or(error.is_some(), Relaxed);
                reason = hint;
            }
            other => self.settle(other.map_or(Ok(()), Err)),
        }
        send(Event::Ended(Ending::Skipped(reason)));
        let failed = self.failures() > failures_before;
        if self.is_spoiled() {
            send(Event::Spoiled);
        }
        if self.is_spoiled() || (failed && self.flags().fail_fast) {
            return Err(Stop::Reported);
        }
        Ok(())
    }
}

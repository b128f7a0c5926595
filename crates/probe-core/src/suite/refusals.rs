//! Refusals that a case has already shown. One bug in an allocation must not fail every case that allocates.

use super::test_case::TestCase;
use crate::contract::blocked_by;
use crate::driver::{Code, Error, abi, memory_file};
use crate::lab::data::ledger::ledger;
use crate::lab::run::Run;
use crate::lab::stop::{Outcome, Stop, driver_error};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

/// A line for each case that a refused call has failed: its name, then its verdict. All workers share the file.
static SHOWN: OnceLock<File> = OnceLock::new();

/// Call this in the parent. Without a memory file, no case is ever blocked.
pub(super) fn start_the_list() {
    if let Ok(file) = memory_file() {
        SHOWN.get_or_init(|| file);
    }
}

fn case_that_showed(refusal: &str) -> Option<String> {
    let file = SHOWN.get()?;
    let mut bytes = vec![0; file.metadata().ok()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).ok()?;
    let text = String::from_utf8(bytes).ok()?;
    let (case, _) =
        text.lines().filter_map(|line| line.split_once(' ')).find(|(_, shown)| *shown == refusal)?;
    Some(case.into())
}

impl Run {
    /// For a call that only sets this case up: if an earlier case has failed with just this error, gives the stop
    /// that reports this one as blocked by it. The worker then goes on, so undo whatever could harm the next case.
    pub fn blocked_by_earlier_case(&self, error: Error) -> Option<Stop> {
        // A call that worked and now fails may work again in a fresh worker.
        let is_lasting = error.code == Code::NOT_SUPPORTED || !self.has_succeeded(error.call);
        if !is_lasting || error.code.is_sticky() {
            return None;
        }
        let refusal = driver_error(error);
        Some(Stop::Skip(blocked_by(&case_that_showed(&refusal.to_string())?, &refusal)))
    }

    /// Runs a case of a table. A call that makes something is set-up until the case's first check, unless the case
    /// is named after it.
    pub(super) fn run_unless_blocked(&self, case: &TestCase) -> Outcome {
        let checks_before = ledger().checks;
        let outcome = case.run(self);
        let Err(Stop::Driver { error, .. }) = outcome else { return outcome };
        let has_checked = ledger().checks > checks_before;
        let is_set_up =
            abi::makes_something(error.call) && abi::base_name(error.call) != case.name && !has_checked;
        if is_set_up && let Some(blocked) = self.blocked_by_earlier_case(error) {
            return Err(blocked);
        }
        // These only skip the case, so they block no other.
        let may_be_no_failure = error.is_optional_symbol() || self.limit_behind(error).is_some();
        if let Some(mut file) = SHOWN.get().filter(|_| !may_be_no_failure) {
            _ = file.write_all(format!("{} {}\n", case.name, driver_error(error)).as_bytes());
        }
        outcome
    }
}

//! Refusals that a case has already shown. One bug in an allocation must not fail every case that allocates.

use super::test_case::TestCase;
use crate::contract::{NOT_RUN, blocked_by};
use crate::driver::vendor::driver_counterpart;
use crate::driver::{Code, Error, abi};
use crate::harness::{case_that_showed, note_refusal};
use crate::lab::data::ledger::ledger;
use crate::lab::run::Run;
use crate::lab::stop::{Outcome, Stop, driver_error};

impl Run {
    /// For a call that only sets this case up: if an earlier case has failed with just this error, gives the stop
    /// that reports this one as blocked by it. The worker then goes on, so undo whatever could harm the next case.
    pub fn blocked_by_earlier_case(&self, error: Error) -> Option<Stop> {
        // A call that worked and now fails may work again in a fresh worker.
        let is_lasting =
            error.code == Code::NOT_SUPPORTED || !self.has_succeeded(driver_counterpart(error.call));
        if !is_lasting || error.code.is_sticky() {
            return None;
        }
        let refusal = driver_error(error);
        Some(Stop::Skip(blocked_by(&case_that_showed(&refusal)?, &refusal)))
    }

    /// Gives the later cases a new worker, even if this one does not fail. For a case that could not clean up.
    pub fn leave_this_worker(&self) {
        self.session.state().is_beyond_use |= self.flags().fork;
    }

    /// For a case that stops half-way, whose work must not run on into the next. The sync fails if a capture is
    /// still open, or if a layer's connection has ended.
    pub fn sync_or_leave_this_worker(&self) {
        if self.context_synchronize().is_err() {
            self.leave_this_worker();
        }
    }

    /// Runs a case of a table.
    pub(super) fn run_unless_blocked(&self, case: &TestCase) -> Outcome {
        let outcome = self.run_and_note_refusal(case);
        let has_stopped_half_way = match &outcome {
            Err(Stop::Skip(reason)) => reason.starts_with(NOT_RUN),
            Err(Stop::Driver { error, .. }) => error.is_optional_symbol(),
            _ => false,
        };
        if has_stopped_half_way {
            self.sync_or_leave_this_worker();
        }
        outcome
    }

    /// A call that makes something is set-up until the case's first check, unless the case is named after it.
    fn run_and_note_refusal(&self, case: &TestCase) -> Outcome {
        let checks_before = ledger().checks;
        let outcome = case.run(self);
        let Err(Stop::Driver { error, .. }) = outcome else { return outcome };
        let has_checked = ledger().checks > checks_before;
        let call = driver_counterpart(error.call);
        // A capture that has not ended would spoil the next case.
        let makes_something = abi::makes_something(call) && call != "cuStreamEndCapture";
        let is_set_up = makes_something && abi::base_name(error.call) != case.name && !has_checked;
        if is_set_up && let Some(blocked) = self.blocked_by_earlier_case(error) {
            return Err(blocked);
        }
        // These only skip the case, so they block no other.
        let may_be_no_failure = error.is_optional_symbol() || self.limit_behind(error).is_some();
        if !may_be_no_failure {
            note_refusal(case.name, &driver_error(error));
        }
        outcome
    }
}

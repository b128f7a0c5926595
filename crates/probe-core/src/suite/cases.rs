//! Running an experiment or a case, and deciding how it ended.

use super::test_case::TestCase;
use crate::contract::Head;
use crate::harness::{CallReporter, CaseEnd, Message, tell_parent};
use crate::lab::data::ledger::{Place, ledger};
use crate::lab::names;
use crate::lab::run::Run;
use crate::lab::session::{Counts, DataSource};
use crate::lab::stop::{Outcome, Stop};
use crate::say;
use std::panic::Location;

/// A case may have two parts, with a pause between them.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    BeforePause,
    Last,
}

impl Run {
    /// Runs a further case of a port, after the original's experiment. It may use that experiment's
    /// buffers. Name it in [`Probe::with_extra_cases`](crate::Probe::with_extra_cases) too, and return what
    /// this gives.
    pub fn extra_case(&self, case: TestCase) -> Outcome {
        if self.flags().omitted.contains(&case.name) {
            return Ok(());
        }
        self.run_as_case(case.name, case.place, Part::Last, || case.run(self)).map(drop)
    }

    /// Leaves the rest of this case until after the pause of [`Probe::with_pause`](crate::Probe::with_pause).
    pub fn after_pause(&self, rest: impl FnOnce(&Run) -> Outcome + 'static) -> Outcome {
        self.after_pause.replace(Some(Box::new(rest)));
        Ok(())
    }

    /// Runs the selected cases of a table.
    pub(super) fn run_table(&self, cases: &[TestCase], pause: Option<fn(&Run)>) -> Outcome {
        let first_part = if pause.is_some() { Part::BeforePause } else { Part::Last };
        let mut waiting = Vec::new();
        for case in cases {
            let passed = self.run_as_case(case.name, case.place, first_part, || {
                self.run_unless_blocked(case)?;
                let waits_in_vain = pause.is_none() && self.after_pause.borrow().is_some();
                assert!(!waits_in_vain, "`{}` waits for a pause, and the probe has none", case.name);
                Ok(())
            })?;
            if let (Some(()), Some(rest)) = (passed, self.after_pause.take()) {
                waiting.push((case, rest));
            }
        }
        if let Some(pause) = pause.filter(|_| !waiting.is_empty()) {
            pause(self);
        }
        for (case, rest) in waiting {
            self.run_as_case(case.name, case.place, Part::Last, || rest(self))?;
        }
        Ok(())
    }

    /// Ends each selected case of a table as skipped.
    pub(super) fn skip_every_case(&self, reason: &str) -> Outcome {
        for name in &self.session.plan.cases {
            self.run_as_case::<()>(name, Location::caller(), Part::Last, || Err(Stop::Skip(reason.into())))?;
        }
        Ok(())
    }

    /// Runs one part of a case. Gives `None` if the case is not selected, was skipped or failed, and stops
    /// if no further case may run in this worker.
    fn run_as_case<T>(
        &self,
        name: &str,
        place: Place,
        part: Part,
        body: impl FnOnce() -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        let name = names::keep(name);
        let is_listed = self.session.plan.cases.contains(&name);
        if is_listed {
            if !self.flags().cases.contains(&name) {
                return Ok(None);
            }
            self.session.state().data =
                DataSource::of_case(self.flags().seed, name, part == Part::BeforePause);
        }
        CallReporter::now_running(place);
        self.enter_case(name);
        let before = self.counts();
        let outcome = body();
        let goes_on_later = part == Part::BeforePause && self.after_pause.borrow().is_some();
        if goes_on_later && outcome.is_ok() && !self.counts().has_failed_since(before) {
            self.enter_case("");
            return Ok(outcome.ok());
        }
        let (value, stop) = match outcome {
            Ok(value) => (Some(value), None),
            Err(stop) => (None, Some(stop)),
        };
        let end = self.judge_case(stop, place, before);
        let has_passed = end == CaseEnd::Passed;
        tell_parent(Message::Ended(end));
        self.enter_case("");

        let mut state = self.session.state();
        state.pending.retain(|pending| *pending != name);
        state.counts.cases_ended += 1;
        let has_failed = state.counts.has_failed_since(before);
        // A failed case may have left anything behind, so the rest move to a new worker if they can. The
        // parent can only hand on the cases that it knows by name.
        let is_named_in_advance = is_listed || self.flags().extra_cases.contains(&name);
        let can_move_on = is_named_in_advance && self.flags().fork && !self.session.plan.cases_share_state;
        if state.is_beyond_use || (has_failed && can_move_on) {
            tell_parent(Message::NeedsNewWorker);
            return Err(Stop::Reported);
        }
        if has_failed && self.flags().fail_fast {
            return Err(Stop::Reported);
        }
        Ok(value.filter(|_| has_passed))
    }

    fn enter_case(&self, name: &'static str) {
        tell_parent(Message::InCase(name.into()));
        ledger().case = name;
    }

    pub(super) fn counts(&self) -> Counts {
        let checks = ledger().checks;
        Counts { checks, ..self.session.state().counts }
    }

    /// Decides how a case ended, and reports its error or slip if it has one. A failed case ends as `Skipped`
    /// with an empty reason, since the parent knows the failure and prints that instead.
    pub(super) fn judge_case(&self, stop: Option<Stop>, place: Place, before: Counts) -> CaseEnd {
        let slip = ledger().close_case();
        let has_failed = || self.counts().has_failed_since(before);
        match (stop, slip) {
            (Some(Stop::Reported), _) if !has_failed() => {
                self.report_slip(place, "it stops as `Reported`, but has reported no failure");
            }
            (Some(stop), _) => return CaseEnd::Skipped(self.skip_or_report(stop)),
            (None, _) if has_failed() => {}
            (None, Some(slip)) => self.report_slip(slip.place.unwrap_or(place), &slip.text),
            (None, None) if self.counts().checks == before.checks => {
                self.report_slip(place, "it checks nothing but its own set-up");
            }
            (None, None) => return CaseEnd::Passed,
        }
        CaseEnd::Skipped(String::new())
    }

    /// Gives the reason if `stop` only skips a case. Otherwise it is a failure, and is reported.
    fn skip_or_report(&self, stop: Stop) -> String {
        if let Stop::Driver { error, .. } = stop
            && let Some(reason) = self.limit_behind(error)
        {
            // The case has not freed what it had made by then, so the others move to a new worker.
            self.leave_this_worker();
            return reason;
        }
        match stop {
            Stop::Skip(reason) => return reason,
            Stop::Driver { error, .. } if error.is_optional_symbol() => {
                return format!("the library has no symbol {}", error.call);
            }
            // The first module has loaded, so the driver can read our images. A later refusal is its failure,
            // unless the JIT is missing.
            Stop::NoDriver { error: Some(error), line, .. } if !error.code.means_no_jit() => {
                self.report_stop(Stop::Driver { error, line });
            }
            Stop::NoDriver { hint, error, .. } => {
                // After R580 has failed to find its JIT, it fails the next load too, even of a cubin.
                self.session.state().is_beyond_use |= error.is_some();
                return hint;
            }
            other => self.report_stop(other),
        }
        String::new()
    }

    /// Runs a worker's whole job, a port's experiment or a table of cases, and reports how it ended.
    pub(super) fn run_experiment(&self, place: Place, experiment: &dyn Fn(&Run) -> Outcome) {
        CallReporter::now_running(place);
        if let Some(problem) = self.session.reason_to_test_nothing {
            say!("{} {problem}", Head::Note);
            _ = self.skip_every_case(problem);
            return;
        }
        let outcome = experiment(self);
        let counts = self.counts();
        let never_run = self.session.state().pending.first().copied();
        let has_cause_to_stop =
            counts.has_failed_since(Counts::default()) || self.session.state().is_beyond_use;
        match (outcome, never_run) {
            (Err(Stop::Reported), _) if has_cause_to_stop => {}
            (Err(Stop::Reported), _) => _ = self.judge_case(Some(Stop::Reported), place, Counts::default()),
            (Err(stop), _) => self.report_stop(self.explain_lack_of_memory(stop)),
            (Ok(()), Some(case)) => {
                self.report_slip(place, &format!("the case `{case}` is listed, but never run"))
            }
            // Cases have had their own results, and may all have been skipped.
            (Ok(()), None) if !self.session.plan.cases.is_empty() => {}
            (Ok(()), None) if counts.checks == 0 && counts.cases_ended > 0 => {}
            (Ok(()), None) => tell_parent(Message::Ended(self.judge_case(None, place, Counts::default()))),
        }
    }
}

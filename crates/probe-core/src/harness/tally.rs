//! Turns the workers' messages into lines to print and, at the end, into the verdict. Pure.

use super::failures::Failures;
use super::message::{CaseEnd, Message};
use crate::contract::{Head, NOT_RUN, Verdict};

/// What came of an experiment or a trial, once its workers have exited.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// As it would be printed.
    pub verdict: Verdict,
    /// The latest text that was given to [`Run::leave_note`](crate::Run::leave_note).
    pub note: Option<String>,
    /// The cases that are OK.
    pub passed_cases: Vec<String>,
    /// For a trial: the first few lines that say why it failed. They have not been printed.
    pub explanation: Vec<String>,
}

#[derive(Default)]
pub(super) struct Tally {
    /// The selected cases that have no CASE line yet.
    pub pending: Vec<&'static str>,
    worker_started: bool,
    /// Why the latest worker got no context, if it got none.
    start_failure: Option<Verdict>,
    pub worker_finished: bool,
    pub needs_new_worker: bool,
    pub hangs: u32,
    /// A port's later worker repeats the experiment to reach its next extra case. Scripts expect the
    /// original's lines only once, so they are dropped meanwhile.
    pub is_repeating_the_experiment: bool,
    /// See [`Flags::hint_for_a_case`](super::Flags::hint_for_a_case).
    pub hint_for_a_case: Option<String>,
    /// A port has an experiment of its own before its cases.
    is_port: bool,
    has_begun_a_case: bool,
    case: Option<String>,
    /// The latest case that has ended.
    pub last_case: Option<String>,
    /// How many CASE, OUTSIDE_CASES and ALSO_FAILED lines there have been.
    result_lines: usize,
    /// The failures of the current case. Between cases, those since the last one ended.
    latest: Failures,
    of_the_run: Failures,
    has_passed_something: bool,
    note: Option<String>,
    passed_cases: Vec<String>,
    explanation: Vec<String>,
}

impl Tally {
    pub fn new(cases: &[&'static str], is_port: bool) -> Tally {
        Tally { pending: cases.to_vec(), is_port, ..Tally::default() }
    }

    pub fn begin_worker(&mut self) {
        self.worker_started = false;
        self.start_failure = None;
        self.worker_finished = false;
        self.needs_new_worker = false;
    }

    pub fn has_worker_started(&self) -> bool {
        self.worker_started
    }

    /// The failure of the latest worker, if it could not start and waiting may help.
    pub fn outage(&self) -> Option<Verdict> {
        self.start_failure.clone().filter(Verdict::may_be_an_outage)
    }

    /// Gives the lines to print.
    pub fn apply(&mut self, message: Message) -> Vec<String> {
        self.of_the_run.note(&message);
        self.latest.note(&message);
        match message {
            Message::Line(line) if self.is_repeating_the_experiment && Head::of_line(&line).is_none() => {}
            Message::Line(line) | Message::UrgentLine(line) => return vec![line],
            Message::Ended(end) => return self.end_case(end),
            Message::InCase(name) if name.is_empty() => self.case = None,
            Message::InCase(name) => return self.begin_case(name),
            Message::Failed(Verdict::Hang { .. }) => self.hangs += 1,
            Message::Failed(verdict) if !self.worker_started => self.start_failure = Some(verdict),
            Message::Started => self.worker_started = true,
            Message::Note(text) => self.note = Some(text),
            Message::NeedsNewWorker => self.needs_new_worker = true,
            Message::Finished => self.worker_finished = true,
            _ => {}
        }
        Vec::new()
    }

    /// The worker hung, crashed or gave up. Gives the lines of the case's result, if it was in a case.
    pub fn cut_short(&mut self, verdict: Verdict) -> Vec<String> {
        self.apply(Message::Failed(verdict));
        self.needs_new_worker |= self.case.is_some();
        self.end_case(CaseEnd::Skipped(String::new()))
    }

    /// Gives the lines of what came before the case, if that has a result.
    fn begin_case(&mut self, name: String) -> Vec<String> {
        let ends_an_experiment = self.is_port && !self.has_begun_a_case;
        self.has_begun_a_case = true;
        self.is_repeating_the_experiment = false;
        self.case = Some(name);
        let (failure, mut lines) = self.take_latest();
        if let Some(verdict) = failure.or(ends_an_experiment.then_some(Verdict::Pass)) {
            lines.push(self.result_line(Head::OutsideCases, &verdict.to_string()));
        }
        lines
    }

    /// The verdict of the latest failures, and a line for each of the others.
    fn take_latest(&mut self) -> (Option<Verdict>, Vec<String>) {
        self.of_the_run.settle();
        let mut failures = std::mem::take(&mut self.latest).all().into_iter();
        let verdict = failures.next();
        let lines = failures.map(|further| self.result_line(Head::AlsoFailed, &further.to_string()));
        (verdict, lines.collect())
    }

    fn result_line(&mut self, head: Head, rest: &str) -> String {
        self.result_lines += 1;
        format!("{head} {rest}")
    }

    fn end_case(&mut self, end: CaseEnd) -> Vec<String> {
        self.has_passed_something |= end == CaseEnd::Passed;
        let Some(case) = self.case.take() else { return Vec::new() };
        self.pending.retain(|pending| *pending != case);
        let (failure, mut lines) = self.take_latest();
        if let (Some(_), Some(hint)) = (&failure, &self.hint_for_a_case) {
            lines.insert(0, format!("{} {hint} --case {case}", Head::Hint));
        }
        let result = match (failure, end) {
            (Some(verdict), _) => format!("FAIL {verdict}"),
            (None, CaseEnd::Passed) => {
                self.passed_cases.push(case.clone());
                "OK".into()
            }
            (None, CaseEnd::Skipped(reason)) => format!("SKIP {reason}"),
        };
        lines.push(self.result_line(Head::Case, &format!("{case} {result}")));
        self.last_case = Some(case);
        lines
    }

    /// For a line of a quiet worker that explains a failure.
    pub fn keep_explanation(&mut self, line: &str) {
        const MOST_LINES: usize = 8;
        if self.explanation.len() < MOST_LINES {
            self.explanation.push(line.into());
        }
    }

    /// The case that is running; empty if none is.
    pub fn case(&self) -> String {
        self.case.clone().unwrap_or_default()
    }

    pub fn has_failed(&self) -> bool {
        self.of_the_run.verdict().is_some()
    }

    pub fn report(&self) -> Report {
        let without_failure = if !self.has_passed_something {
            Verdict::Unsupported
        } else if self.pending.is_empty() {
            Verdict::Pass
        } else {
            Verdict::InternalError
        };
        Report {
            verdict: self.of_the_run.verdict().unwrap_or(without_failure),
            note: self.note.clone(),
            passed_cases: self.passed_cases.clone(),
            explanation: self.explanation.clone(),
        }
    }

    /// The failures after the last case, the cases that were never reached, then TOTALS, VERDICT and STATUS.
    pub fn last_lines(&mut self) -> Vec<String> {
        let verdict = self.report().verdict;
        let (failure, mut further) = self.take_latest();
        let mut lines = Vec::new();
        if let Some(failure) = failure.filter(|_| self.has_begun_a_case) {
            lines.append(&mut further);
            lines.push(self.result_line(Head::OutsideCases, &failure.to_string()));
        }
        if self.has_begun_a_case || !verdict.is_no_driver() {
            for case in self.pending.clone() {
                lines.push(
                    self.result_line(
                        Head::Case,
                        &format!("{case} SKIP {NOT_RUN} the probe stopped before it"),
                    ),
                );
            }
        }
        lines.append(&mut further);
        lines.push(format!("{} results={}", Head::Totals, self.result_lines));
        lines.push(format!("{} {verdict}", Head::Verdict));
        lines.push(format!("{} {}", Head::Status, verdict.status()));
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EARLY: &str = "wrong-data stage=unknown pattern=stale";
    const DIAGNOSED: &str = "wrong-data stage=launch pattern=stale";
    const ERROR: &str = "driver-error call=cuEventCreate code=2";

    /// Messages as they are on the wire, and all lines that come of them.
    fn output(cases: &[&'static str], wire: &[&str]) -> String {
        let mut tally = Tally::new(cases, false);
        let mut lines: Vec<_> =
            wire.iter().flat_map(|line| tally.apply(Message::decode(line).unwrap())).collect();
        lines.extend(tally.last_lines());
        let totals = lines.remove(lines.len() - 3);
        assert_eq!(totals, format!("TOTALS results={}", lines.len() - 2));
        lines.join("|")
    }

    fn verdict(wire: &[&str]) -> String {
        output(&[], wire).split('|').rev().nth(1).unwrap().replace("VERDICT ", "")
    }

    #[test]
    fn only_something_that_passed_is_ok() {
        assert_eq!(output(&[], &[]), "VERDICT unsupported|STATUS SKIP");
        assert_eq!(output(&["a"], &["Wa", "Swhy"]), "CASE a SKIP why|VERDICT unsupported|STATUS SKIP");
        assert_eq!(output(&["a"], &["Wa", "P"]), "CASE a OK|VERDICT pass|STATUS OK");
    }

    #[test]
    fn the_first_failure_is_the_verdict_and_its_diagnosis_takes_its_place() {
        let (early, diagnosed) = (&format!("M{EARLY}"), &format!("D{DIAGNOSED}"));
        assert_eq!(verdict(&[early, "Fhang call=exit", "P"]), EARLY);
        assert_eq!(verdict(&[early, early, diagnosed, "Dwrong-data stage=upload pattern=junk"]), DIAGNOSED);
        assert_eq!(verdict(&["Fhang call=exit", early, diagnosed]), "hang call=exit");
        assert_eq!(verdict(&["Wa", early, "S", "Wb", early, diagnosed, "S"]), EARLY);
    }

    #[test]
    fn a_tolerated_error_fails_its_own_case_and_no_other() {
        assert_eq!(
            output(&["a", "b"], &["Wa", &format!("T{ERROR}"), "P", "Wb", "P"]),
            format!("CASE a FAIL {ERROR}|CASE b OK|VERDICT {ERROR}|STATUS FAIL")
        );
        assert_eq!(verdict(&[&format!("T{ERROR}"), &format!("M{EARLY}")]), EARLY);
    }

    #[test]
    fn a_failure_outside_the_cases_has_a_line_of_its_own() {
        let error = &format!("F{ERROR}");
        assert_eq!(
            output(&["a", "b"], &["Wa", error, "S", "W", "Fhang call=exit", "Wb", "P", "W", error]),
            format!(
                "CASE a FAIL {ERROR}|OUTSIDE_CASES hang call=exit|CASE b OK|OUTSIDE_CASES {ERROR}|\
                 VERDICT {ERROR}|STATUS FAIL"
            )
        );
    }

    #[test]
    fn each_distinct_failure_has_a_line() {
        let (early, diagnosed) = (&format!("M{EARLY}"), &format!("D{DIAGNOSED}"));
        let again = "Dwrong-data stage=launch pattern=zeros";
        assert_eq!(
            output(&[], &[early, diagnosed, early, again, &format!("T{ERROR}"), "Fhang call=exit"]),
            format!("ALSO_FAILED hang call=exit|ALSO_FAILED {ERROR}|VERDICT {DIAGNOSED}|STATUS FAIL")
        );
        assert_eq!(
            output(&["a"], &["Wa", early, "Fhang call=cuMemcpy", "S"]),
            format!("ALSO_FAILED hang call=cuMemcpy|CASE a FAIL {EARLY}|VERDICT {EARLY}|STATUS FAIL")
        );
    }

    #[test]
    fn a_case_without_a_result_is_no_pass() {
        assert!(output(&["a", "b"], &["Wa", "P"]).ends_with("VERDICT internal-error|STATUS FAIL"));
    }

    #[test]
    fn a_fault_of_the_probe_hides_none_of_the_driver() {
        assert_eq!(verdict(&["P", "Finternal-error"]), "internal-error");
        assert_eq!(verdict(&["Finternal-error", &format!("F{ERROR}")]), ERROR);
        assert_eq!(verdict(&[&format!("T{ERROR}"), "Finternal-error"]), ERROR);
    }
}

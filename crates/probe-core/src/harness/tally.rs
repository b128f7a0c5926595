//! Turns events into output lines and, at the end, into the verdict.

use super::stdio::{drain_terminal, print_line};
use super::{Ending, Event, Failure};
use std::process::ExitCode;

/// What `git bisect run` reads as "cannot test".
const UNTESTABLE: u8 = 125;

#[derive(Default)]
pub(super) struct Tally {
    /// The selected cases that have no CASE line yet.
    pub pending: Vec<&'static str>,
    pub case: Option<String>,
    pub finished: bool,
    pub spoiled: bool,
    /// Each with the case that it belongs to. The first is the verdict.
    pub failures: Vec<(Option<String>, Failure)>,
    tolerated: Option<Failure>,
    passed: bool,
}

impl Tally {
    pub fn new(cases: &[&'static str]) -> Tally {
        Tally { pending: cases.to_vec(), ..Tally::default() }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Line(line) => print_line(&line),
            Event::UrgentLine(line) => {
                print_line(&line);
                drain_terminal();
            }
            Event::Failed(failure) => self.failures.push((self.case.clone(), failure)),
            Event::Diagnosed(failure) => {
                let Some(at) = self.failures.iter().rposition(|(_, early)| early.is_wrong_data()) else {
                    return;
                };
                self.failures[at].1 = failure;
                // A long run can fail in every round, and a repeat changes no line.
                if self.failures[..at].contains(&self.failures[at]) {
                    self.failures.remove(at);
                }
            }
            Event::Tolerated(failure) => _ = self.tolerated.get_or_insert(failure),
            Event::Within(case) => self.case = Some(case).filter(|case| !case.is_empty()),
            Event::Ended(ending) => self.end_case(ending),
            Event::WantsInput => {}
            Event::Spoiled => self.spoiled = true,
            Event::Finished => self.finished = true,
        }
    }

    pub fn end_case(&mut self, ending: Ending) {
        self.passed |= ending == Ending::Passed;
        let Some(case) = self.case.take() else { return };
        self.pending.retain(|pending| *pending != case);
        print_line(&match (self.failures.iter().find(|(name, _)| name.as_ref() == Some(&case)), ending) {
            (Some((_, failure)), _) => format!("CASE {case} FAIL {}", failure.0),
            (None, Ending::Passed) => format!("CASE {case} OK"),
            (None, Ending::Skipped(reason)) => format!("CASE {case} SKIP {reason}"),
        });
    }

    pub fn conclude(mut self) -> ExitCode {
        let failure = self.failures.first().map(|(_, failure)| failure.clone()).or(self.tolerated.take());
        if !failure.as_ref().is_some_and(Failure::is_no_driver) {
            for case in std::mem::take(&mut self.pending) {
                self.case = Some(case.into());
                self.end_case(Ending::Skipped("not run: the probe stopped before it".into()));
            }
        }
        let (verdict, status, code) = match &failure {
            Some(failure) => {
                (failure.0.as_str(), "FAIL", if failure.is_no_driver() { UNTESTABLE } else { 1 })
            }
            None if self.passed => ("pass", "OK", 0),
            None => ("unsupported", "SKIP", UNTESTABLE),
        };
        print_line(&format!("VERDICT {verdict}"));
        print_line(&format!("STATUS {status}"));
        code.into()
    }
}

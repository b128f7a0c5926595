//! The results within one run, each with the lines that explain it.

use super::kept::{keep, keep_diagnosis};
use crate::cli::text::first_word;
use crate::result::{OWN_RESULT, Status};
use probe_core::Route;
use probe_core::contract::sameness::is_same_across_runs;
use probe_core::contract::{Head, NOT_RUN, Verdict, blocking_refusal};

const MOST_CASES: usize = 1000;
const MOST_FAILURES_OF_A_CASE: usize = 20;

/// What became of a case, or of the program itself. One that failed in several ways has an entry for each.
#[derive(Clone)]
pub struct CaseJudgement {
    pub name: String,
    pub status: Status,
    pub signature: Verdict,
    /// For a skip, the reason.
    pub diagnosis: Vec<String>,
    /// Set if both routes were taken, and this failure showed by one alone.
    pub only_by: Option<Route>,
    /// For a problem, the command that repeats it.
    pub replay: String,
}

impl CaseJudgement {
    pub fn new(name: &str, status: Status, signature: Verdict, diagnosis: Vec<String>) -> Self {
        Self { name: name.into(), status, signature, diagnosis, only_by: None, replay: String::new() }
    }

    /// A result of the program itself.
    pub fn own(status: Status, signature: Verdict, diagnosis: Vec<String>) -> Self {
        Self::new(OWN_RESULT, status, signature, diagnosis)
    }

    pub fn passed(name: &str) -> Self {
        Self::new(name, Status::Pass, Verdict::Pass, Vec::new())
    }

    fn failed(name: &str, signature: Verdict, diagnosis: Vec<String>) -> Self {
        let says_nothing_of_the_driver = signature == Verdict::InternalError || signature.is_no_driver();
        let status = if says_nothing_of_the_driver { Status::Untested } else { Status::Fail };
        Self::new(name, status, signature, diagnosis)
    }

    pub fn is_own(&self) -> bool {
        self.name == OWN_RESULT
    }

    pub fn is_a_reached_case(&self) -> bool {
        !self.is_own() && self.status != Status::NotRun
    }

    pub fn is_same_problem(&self, other: &Self) -> bool {
        self.name == other.name
            && self.status.is_problem()
            && is_same_across_runs(&self.signature, &other.signature)
    }
}

#[derive(Default)]
pub struct Results {
    pub entries: Vec<CaseJudgement>,
    /// How many cases they are about.
    cases: usize,
    /// The lines since the last result, which explain the next one.
    pub evidence: Vec<String>,
    /// The latest of those with each head. They explain the further failures.
    latest_evidence: Vec<String>,
    /// From ALSO_FAILED lines, until the result that they belong to follows.
    pub further: Vec<Verdict>,
}

impl Results {
    pub fn note_evidence(&mut self, line: &str) {
        keep_diagnosis(&mut self.evidence, line);
        if Head::named(first_word(line)).is_some() {
            self.latest_evidence.retain(|earlier| first_word(earlier) != first_word(line));
            self.latest_evidence.push(keep(line));
        }
    }

    pub fn note_further(&mut self, signature: Verdict) {
        if self.further.len() < MOST_FAILURES_OF_A_CASE {
            self.further.push(signature);
        }
    }

    /// Takes what follows `CASE`. Gives the signature if the case failed.
    pub fn read_case(&mut self, rest: &str) -> Option<Verdict> {
        let name = first_word(rest);
        let rest = rest[name.len()..].trim_start();
        let result = first_word(rest);
        let (name, detail) = (keep(name), keep(rest[result.len()..].trim_start()));
        match result {
            "OK" => self.add_pass(&name),
            "SKIP" if detail.starts_with(NOT_RUN) => {
                let signature = blocking_refusal(&detail).unwrap_or_else(|| "not-run".into());
                self.add(CaseJudgement::new(&name, Status::NotRun, signature, vec![detail]));
            }
            "SKIP" => self.add(CaseJudgement::new(&name, Status::Skip, Verdict::Unsupported, vec![detail])),
            "FAIL" => {
                let signature = Verdict::from(if detail.is_empty() { "failed" } else { &detail });
                self.add_failure(&name, signature.clone());
                return Some(signature);
            }
            _ => {}
        }
        None
    }

    pub fn add_pass(&mut self, name: &str) {
        self.evidence.clear();
        self.latest_evidence.clear();
        self.add(CaseJudgement::passed(name));
    }

    /// Adds a failure with the evidence so far, and the further failures that came before its line.
    pub fn add_failure(&mut self, name: &str, signature: Verdict) {
        let diagnosis = std::mem::take(&mut self.evidence);
        self.add(CaseJudgement::failed(name, signature, diagnosis));
        self.add_further(name);
        self.latest_evidence.clear();
    }

    pub fn add_further(&mut self, name: &str) {
        for signature in std::mem::take(&mut self.further) {
            let diagnosis =
                self.latest_evidence.iter().filter(|line| explains(line, &signature)).cloned().collect();
            self.add(CaseJudgement::failed(name, signature, diagnosis));
        }
    }

    /// A case keeps each distinct problem, and without any its worst result.
    pub fn add(&mut self, mut new: CaseJudgement) {
        let earlier = self.entries.iter().filter(|entry| entry.name == new.name).count();
        if earlier >= MOST_FAILURES_OF_A_CASE {
            new.signature = "other".into();
        }
        match self.entries.iter().position(|entry| entry.name == new.name) {
            None if self.cases < MOST_CASES || new.is_own() => {
                self.cases += usize::from(!new.is_own());
                self.entries.push(new);
            }
            None if new.status.is_problem() => self.add(CaseJudgement { name: OWN_RESULT.into(), ..new }),
            None => {}
            Some(index) => {
                let known = &self.entries[index];
                if !known.status.is_problem() && new.status > known.status {
                    self.entries[index] = new;
                } else if new.status.is_problem()
                    && !self.entries.iter().any(|entry| entry.is_same_problem(&new))
                {
                    self.entries.push(new);
                }
            }
        }
    }

    pub fn has_problem(&self) -> bool {
        self.entries.iter().any(|entry| entry.status.is_problem())
    }

    pub fn has_reached_a_case(&self) -> bool {
        self.entries.iter().any(CaseJudgement::is_a_reached_case)
    }
}

/// Whether a line is of the sort that goes with this failure.
fn explains(line: &str, signature: &Verdict) -> bool {
    let heads: &[Head] = match signature.kind() {
        "wrong-data" => &[Head::Diag, Head::Hint],
        "wrong-value" | "wrong-error" => &[Head::Wrong, Head::Source],
        "hang" => &[Head::Hang],
        "crash" => &[Head::Signal, Head::Crash],
        "internal-error" => &[Head::InternalError],
        _ => &[Head::CudaError, Head::Source, Head::CallError],
    };
    Head::named(first_word(line)).is_some_and(|head| heads.contains(&head))
}

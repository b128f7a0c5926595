//! The one bug that a search follows, and what a run shows of it.

use super::run::{CaseRun, Run};
use crate::result::{Kind, OWN_RESULT, Status, full_name};
use probe_core::Verdict;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Bug {
    pub probe: Option<String>,
    pub case: String,
    pub kind: Kind,
    /// Whether `--bad` has chosen a run that could not test.
    pub fails_to_start: bool,
    pub hidden: Option<Hidden>,
}

impl Bug {
    /// `probe/case`, as far as the program has named them.
    pub fn subject(&self) -> String {
        match &self.probe {
            Some(probe) => full_name(probe, &self.case),
            None if self.case == OWN_RESULT => "the command".into(),
            None => self.case.clone(),
        }
    }
}

/// One end of the list has the bug, and the other cannot show it: it skips the case, or fails it in another
/// way. The search then finds the version at which the one result turns into the other.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hidden {
    /// The end that cannot show the bug.
    pub from: String,
    /// The end that has the bug.
    pub to: String,
    /// The other failure; `None` for a skip.
    pub by: Option<Kind>,
}

impl Hidden {
    /// Whether a run hides the bug in the same way as `from` does.
    pub fn explains(&self, sighting: &Sighting) -> bool {
        match (sighting, &self.by) {
            (Sighting::Skipped, None) => true,
            (Sighting::Masked(signature), Some(kind)) => kind.fits(signature),
            _ => false,
        }
    }
}

pub enum Sighting {
    Bad(Verdict),
    Clean,
    Skipped,
    /// The case fails in another way, or another failure keeps it from running.
    Masked(Verdict),
    Untestable(String),
}

/// What a search counts as bad.
#[derive(Default)]
pub struct Target {
    /// `--bad`
    pub text: Option<String>,
    /// Until one is chosen, any failure is bad.
    pub bug: Option<Bug>,
}

impl Target {
    pub fn hidden(&self) -> Option<&Hidden> {
        self.bug.as_ref()?.hidden.as_ref()
    }

    pub fn sighting(&self, run: &Run) -> Sighting {
        match &self.bug {
            Some(bug) => self.sighting_of(bug, run),
            None => self.sighting_of_any_bug(run),
        }
    }

    pub fn sighting_of(&self, bug: &Bug, run: &Run) -> Sighting {
        let can_match = run.status.is_tested() || (run.status == Status::Untested && bug.fails_to_start);
        let results = run.results();
        let mut of_the_case = results.iter().filter(|result| result.name == bug.case);
        let is_the_bug =
            |result: &&CaseRun| result.status == Status::Fail && bug.kind.fits(&result.signature);
        let (status, signature) = match of_the_case.clone().find(is_the_bug).or(of_the_case.next()) {
            Some(CaseRun { status, signature, .. }) => (*status, signature.clone()),
            None if bug.case == OWN_RESULT => (Status::Pass, Verdict::Pass),
            None => (Status::NotRun, Verdict::Pass),
        };
        match status {
            Status::Fail if run.matched => Sighting::Bad(signature),
            _ if run.matched && can_match => Sighting::Bad(run.signature.clone()),
            Status::Fail if self.text.is_none() && bug.kind.fits(&signature) => Sighting::Bad(signature),
            Status::Fail => Sighting::Masked(signature),
            Status::Pass => Sighting::Clean,
            Status::Skip => Sighting::Skipped,
            Status::Untested => Sighting::Untestable(signature.to_string()),
            Status::NotRun if run.status == Status::Fail => Sighting::Masked(run.signature.clone()),
            Status::NotRun if run.status == Status::Untested => {
                Sighting::Untestable(run.signature.to_string())
            }
            Status::NotRun => Sighting::Untestable(format!("the case {} was not run", bug.case)),
        }
    }

    fn sighting_of_any_bug(&self, run: &Run) -> Sighting {
        let signature = run.signature.clone();
        match run.status {
            Status::Skip => Sighting::Skipped,
            Status::Untested if run.matched => Sighting::Bad(signature),
            Status::Untested | Status::NotRun if !run.has_passing_case() => {
                Sighting::Untestable(signature.to_string())
            }
            _ if run.matched => Sighting::Bad(signature),
            Status::Fail if self.text.is_none() => Sighting::Bad(signature),
            Status::Fail if !run.has_passing_case() => Sighting::Masked(signature),
            _ => Sighting::Clean,
        }
    }

    /// The bugs that this run shows. The probe's own result comes last, since the user may have chosen a case.
    pub fn bugs_in(&self, run: &Run) -> Vec<Bug> {
        let bug = |case: &str, signature| Bug {
            probe: run.probe.clone(),
            case: case.into(),
            kind: Kind::place_of(signature),
            fails_to_start: run.status == Status::Untested,
            hidden: None,
        };
        let mut results = run.results().into_owned();
        results.sort_by_key(|result| result.name == OWN_RESULT);
        let is_wanted =
            |result: &&CaseRun| result.status == Status::Fail && (self.text.is_none() || result.matched);
        let bugs: Vec<_> =
            results.iter().filter(is_wanted).map(|result| bug(&result.name, &result.signature)).collect();
        if bugs.is_empty() && run.matched && run.status != Status::Skip {
            return vec![bug(OWN_RESULT, &run.signature)];
        }
        bugs
    }
}

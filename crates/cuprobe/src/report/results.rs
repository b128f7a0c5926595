//! What the runs of one probe add up to, as a whole and case by case.

use crate::judge::{CaseJudgement, Driver, Judgement};
use crate::pattern::{OWN_RESULT, full_name};
use crate::signature::LINK_LOST;
use crate::status::Status;
use probe_core::Verdict;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const MOST_SIGNATURES: usize = 20;
const MOST_CASES: usize = 2000;

/// All runs of one probe on one device.
#[derive(Default, Serialize, Deserialize)]
pub struct ProbeResult {
    pub probe: String,
    pub device: u32,
    pub args: Vec<String>,
    /// 0 if the probe is omitted.
    pub planned: u32,
    pub seconds: f64,
    pub driver: Option<Driver>,
    pub gpu: Option<String>,
    #[serde(default)]
    pub pci: Option<String>,
    /// How many more GPUs the probe could see.
    #[serde(default)]
    pub other_gpus: Option<u32>,
    pub image: Option<String>,
    pub skipped_cases: BTreeSet<String>,
    pub outcomes: Outcomes,
    /// A stored file may lack it.
    #[serde(default)]
    pub cases: Vec<CaseResult>,
}

#[derive(Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    /// Empty if the case is omitted.
    pub outcomes: Outcomes,
}

/// The runs of a probe or a case, by their signatures.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outcomes(Vec<Outcome>);

/// The runs that share a signature. The seed, replay and diagnosis are those of the first.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    #[serde(with = "crate::signature")]
    pub signature: Verdict,
    pub count: u32,
    pub seed: Option<String>,
    pub replay: String,
    pub diagnosis: Vec<String>,
}

impl Outcome {
    /// The lines that explain it: the diagnosis, then the replay.
    pub fn details(&self) -> impl Iterator<Item = String> {
        self.diagnosis.iter().cloned().chain([format!("replay: {}", self.replay)])
    }
}

impl Outcomes {
    fn add(&mut self, mut new: Outcome) {
        let position = |new: &Outcome| {
            self.0.iter().position(|old| old.status == new.status && old.signature == new.signature)
        };
        if position(&new).is_none() && self.0.len() >= MOST_SIGNATURES && new.status != Status::Pass {
            new.signature = "other".into();
        }
        match position(&new) {
            Some(index) => self.0[index].count += new.count,
            None => self.0.push(new),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Outcome> {
        self.0.iter()
    }

    pub fn runs(&self) -> u64 {
        self.iter().map(|outcome| u64::from(outcome.count)).sum()
    }

    pub fn has(&self, status: Status) -> bool {
        self.iter().any(|outcome| outcome.status == status)
    }

    /// The worst of the runs.
    pub fn status(&self) -> Status {
        let is_only_the_link = self.problems().all(|outcome| outcome.signature.kind() == LINK_LOST);
        match self.iter().map(|outcome| outcome.status).max().unwrap_or_default() {
            // A driver that is there only some of the time is a flake.
            Status::Untested if self.has(Status::Pass) && !is_only_the_link => Status::Fail,
            Status::Skip if self.has(Status::Pass) => Status::Pass,
            worst => worst,
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = &Outcome> {
        self.iter().filter(|outcome| outcome.status.is_problem())
    }

    /// A signature, with its rate if there was more than one run.
    pub fn describe(&self, outcome: &Outcome) -> String {
        match self.runs() {
            1 => outcome.signature.to_string(),
            runs => format!("{} in {runs}: {}", outcome.count, outcome.signature),
        }
    }

    pub fn describe_problems(&self) -> Vec<String> {
        self.problems().map(|outcome| self.describe(outcome)).collect()
    }
}

impl CaseResult {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), outcomes: Outcomes::default() }
    }

    pub fn is_omitted(&self) -> bool {
        self.outcomes.runs() == 0
    }
}

impl ProbeResult {
    /// `replay` gives the command that repeats a case, or for [`OWN_RESULT`] the whole run.
    pub fn add(&mut self, judgement: &Judgement, replay: impl Fn(&str) -> String) {
        let Judgement { status, signature, diagnosis, transcript, cases, .. } = judgement;
        self.driver = self.driver.take().or_else(|| transcript.driver.clone());
        self.gpu = self.gpu.take().or_else(|| transcript.gpu.clone());
        self.pci = self.pci.take().or_else(|| transcript.pci.clone());
        self.other_gpus = self.other_gpus.or(transcript.other_gpus);
        self.image = self.image.take().or_else(|| transcript.image.clone());
        let outcome = |status, signature: &Verdict, diagnosis: &[String], replay| Outcome {
            status,
            signature: signature.clone(),
            count: 1,
            seed: transcript.seed.clone(),
            replay,
            diagnosis: diagnosis.into(),
        };
        self.outcomes.add(outcome(*status, signature, diagnosis, replay(OWN_RESULT)));
        for CaseJudgement { name, status, signature, diagnosis } in cases {
            let replay = if status.is_problem() { replay(name) } else { String::new() };
            self.add_to_case(name, outcome(*status, signature, diagnosis, replay));
        }

        // A probe with cases reports its own result only when that fails. Count the other runs as passes, so
        // that the failure rate is right.
        let runs = self.outcomes.runs();
        if let Some(own) = self.cases.iter_mut().find(|case| case.name == OWN_RESULT) {
            for _ in own.outcomes.runs()..runs {
                own.outcomes.add(outcome(Status::Pass, &Verdict::Pass, &[], String::new()));
            }
        }
    }

    fn add_to_case(&mut self, name: &str, outcome: Outcome) {
        let has_room = self.cases.len() < MOST_CASES || name == OWN_RESULT;
        let index = match self.cases.iter().position(|case| case.name == name) {
            Some(index) => index,
            None if has_room => {
                self.cases.push(CaseResult::new(name));
                self.cases.len() - 1
            }
            None if outcome.status.is_problem() => return self.add_to_case(OWN_RESULT, outcome),
            None => return,
        };
        if outcome.status == Status::Skip && name != OWN_RESULT {
            self.skipped_cases.insert(name.into());
        }
        self.cases[index].outcomes.add(outcome);
    }

    pub fn status(&self) -> Status {
        self.outcomes.status()
    }

    pub fn is_complete(&self) -> bool {
        self.outcomes.runs() >= self.planned.into()
    }

    pub fn is_omitted(&self) -> bool {
        self.planned == 0
    }

    /// Whether its own result is a failure, which may have kept cases from running.
    pub fn may_have_broken_off(&self) -> bool {
        self.cases.iter().any(|case| case.name == OWN_RESULT && case.outcomes.status().is_problem())
    }

    /// All but the probe's own result.
    pub fn named_cases(&self) -> impl Iterator<Item = &CaseResult> {
        self.cases.iter().filter(|case| case.name != OWN_RESULT)
    }

    /// As in `8 ok, 2 failed, 1 not run`. Empty for a probe without cases.
    pub fn case_counts(&self) -> String {
        if self.named_cases().next().is_none() {
            return String::new();
        }
        let word = |case: &CaseResult| match case.outcomes.status() {
            _ if case.is_omitted() => "omitted",
            Status::Pass => "ok",
            Status::Fail => "failed",
            Status::Skip => "skipped",
            Status::Untested => "untested",
            Status::NotRun => "not run",
        };
        let mut counts = Vec::new();
        for wanted in ["ok", "failed", "skipped", "untested", "not run", "omitted"] {
            let count = self.cases.iter().filter(|case| word(case) == wanted).count();
            if count > 0 {
                counts.push(format!("{count} {wanted}"));
            }
        }
        counts.join(", ")
    }

    pub fn title(&self, case: &str, with_device: bool) -> String {
        let name = full_name(&self.probe, case);
        if with_device { format!("{name} (device {})", self.device) } else { name }
    }
}

//! What the runs of one probe add up to, as a whole and case by case.

use crate::judge::{CaseJudgement, Driver, Judgement};
use crate::result::signature::LINK_LOST;
use crate::result::{OWN_RESULT, Status, full_name};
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
    /// Those that the probe took.
    #[serde(default)]
    pub routes: BTreeSet<String>,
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
    #[serde(with = "crate::result::signature")]
    pub signature: Verdict,
    pub count: u32,
    /// In how many of those runs it came after another failure, under which the run is counted too.
    #[serde(default)]
    pub further: u32,
    /// The route by which alone it showed, although both were taken.
    #[serde(default)]
    pub only_by: Option<String>,
    pub seed: Option<String>,
    pub replay: String,
    pub diagnosis: Vec<String>,
}

impl Outcome {
    pub fn new(judged: &CaseJudgement, seed: Option<String>, is_further: bool) -> Self {
        Self {
            status: judged.status,
            signature: judged.signature.clone(),
            count: 1,
            further: is_further.into(),
            only_by: judged.only_by.map(|route| route.name().into()),
            seed,
            replay: judged.replay.clone(),
            diagnosis: judged.diagnosis.clone(),
        }
    }

    /// The runs that are counted under it, each of them under no other.
    pub fn runs(&self) -> u64 {
        self.count.saturating_sub(self.further).into()
    }

    /// Whether a refusal that failed an earlier case kept this one from running. The signature is that refusal's.
    pub fn is_blocked(&self) -> bool {
        self.status == Status::NotRun && self.signature.kind() == "driver-error"
    }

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
            Some(index) => {
                let old = &mut self.0[index];
                old.count += new.count;
                old.further += new.further;
                old.only_by.take_if(|route| Some(route.as_str()) != new.only_by.as_deref());
            }
            None => self.0.push(new),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Outcome> {
        self.0.iter()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Outcome> {
        self.0.iter_mut()
    }

    pub fn runs(&self) -> u64 {
        self.iter().map(Outcome::runs).sum()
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

    /// A signature, with its rate if there was more than one run, and its route if it has one.
    pub fn describe(&self, outcome: &Outcome) -> String {
        let route =
            outcome.only_by.as_ref().map_or(String::new(), |route| format!(" (by the {route} route only)"));
        match self.runs() {
            1 => format!("{}{route}", outcome.signature),
            runs => format!("{} in {runs}: {}{route}", outcome.count, outcome.signature),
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
    pub fn add(&mut self, judgement: &Judgement) {
        let Judgement { whole, cases, facts, .. } = judgement;
        self.driver = self.driver.take().or_else(|| facts.driver.clone());
        self.routes.extend(facts.routes.iter().map(|route| route.name().into()));
        self.gpu = self.gpu.take().or_else(|| facts.gpu.clone());
        self.pci = self.pci.take().or_else(|| facts.pci.clone());
        self.other_gpus = self.other_gpus.or(facts.other_gpus);
        self.image = self.image.take().or_else(|| facts.image.clone());
        let outcome =
            |judged: &CaseJudgement, is_further| Outcome::new(judged, facts.seed.clone(), is_further);
        self.outcomes.add(outcome(whole, false));
        for (index, case) in cases.iter().enumerate() {
            let is_further =
                case.status.is_problem() && cases[..index].iter().any(|earlier| earlier.name == case.name);
            self.add_to_case(&case.name, outcome(case, is_further));
            if is_further && case.is_own() && case.signature != whole.signature {
                self.outcomes.add(outcome(case, true));
            }
        }

        // A probe with cases reports its own result only when that fails. Count the other runs as passes, so
        // that the failure rate is right.
        let runs = self.outcomes.runs();
        if let Some(own) = self.cases.iter_mut().find(|case| case.name == OWN_RESULT) {
            for _ in own.outcomes.runs()..runs {
                own.outcomes.add(outcome(&CaseJudgement::passed(OWN_RESULT), false));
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
            Status::NotRun if case.outcomes.iter().any(Outcome::is_blocked) => "blocked",
            Status::NotRun => "not run",
        };
        let mut counts = Vec::new();
        for wanted in ["ok", "failed", "blocked", "skipped", "untested", "not run", "omitted"] {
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

//! What the runs of one version add up to.

use super::bug::{Hidden, Sighting, Target};
use super::run::Run;
use super::search::Counts;

/// An ordering case skips now and then, and another bug may strike now and then. So a version is untestable
/// only after this many runs in which the bug could not show, and more for each run in which it could.
const HIDING_RUNS_TO_GIVE_UP: u32 = 5;
const HIDING_RUNS_FOR_EACH_PASS: u32 = 20;

/// All that is known of one version.
#[derive(Clone, Default)]
pub struct Evidence {
    pub runs: Vec<Run>,
    /// Why it could not be installed or run.
    pub obstacle: Option<String>,
    /// Runs in which the DRIVER line showed another version.
    pub wrong_drivers: u32,
    pub lost: u32,
    pub machine_downs: u32,
    /// Runs or switches that were begun since one last ended.
    pub unfinished: u32,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub counts: Counts,
    pub passes: u32,
    skips: u32,
    /// Runs that were neither bad nor passed.
    pub other: u32,
    /// It cannot be installed or started.
    pub is_broken: bool,
    /// Runs in which the bug could not show.
    hiding_runs: u32,
    first_bad: Option<String>,
    /// The reason for the first run that was counted in `other`.
    first_reason: Option<String>,
    obstacle: Option<String>,
}

impl Tally {
    pub fn new(evidence: &Evidence, target: &Target, hidden: Option<&Hidden>) -> Self {
        let obstacle = evidence.obstacle.clone();
        let is_broken = obstacle.is_some();
        let mut tally = Self { other: evidence.wrong_drivers, is_broken, obstacle, ..Self::default() };
        tally.counts.is_blocked = is_broken;
        for run in &evidence.runs {
            tally.add(run, target, hidden);
        }
        tally
    }

    /// A run that `hidden` explains counts as one without the bug.
    pub fn add(&mut self, run: &Run, target: &Target, hidden: Option<&Hidden>) {
        let sighting = target.sighting(run);
        let is_explained = hidden.is_some_and(|hidden| hidden.explains(&sighting));
        self.counts.is_costly |= run.costs_a_reboot();
        match sighting {
            Sighting::Bad(signature) => {
                self.counts.bad += 1;
                self.first_bad.get_or_insert_with(|| signature.to_string());
            }
            Sighting::Clean => {
                self.passes += 1;
                self.counts.clean += 1;
            }
            Sighting::Skipped => {
                self.skips += 1;
                self.add_other("unsupported".into(), is_explained);
            }
            Sighting::Masked(signature) => {
                if run.costs_a_reboot() {
                    self.counts.other_failures += 1;
                }
                self.add_other(format!("fails in another way: {signature}"), is_explained);
            }
            Sighting::Untestable(reason) => {
                self.is_broken = true;
                self.add_other(reason, is_explained);
            }
        }
        let telling_runs = self.counts.clean + self.counts.bad;
        let keeps_hiding =
            self.hiding_runs >= HIDING_RUNS_TO_GIVE_UP + HIDING_RUNS_FOR_EACH_PASS * telling_runs;
        self.counts.is_blocked = self.is_broken || keeps_hiding;
    }

    fn add_other(&mut self, reason: String, is_explained: bool) {
        self.other += 1;
        self.first_reason.get_or_insert(reason);
        if is_explained {
            self.counts.clean += 1;
        } else {
            self.hiding_runs += 1;
        }
    }

    /// The signature of its first bad run, or why it is untestable.
    pub fn note(&self) -> &str {
        self.first_bad
            .as_ref()
            .or(self.first_reason.as_ref())
            .or(self.obstacle.as_ref())
            .map_or("", String::as_str)
    }

    pub fn standing(&self) -> Standing {
        if self.counts.bad > 0 {
            Standing::Bad
        } else if self.counts.is_untestable() {
            Standing::Untestable
        } else if self.counts.clean == 0 {
            Standing::Unfinished
        } else if self.passes > 0 {
            Standing::Good
        } else if self.skips >= self.counts.clean {
            Standing::Skipped
        } else {
            Standing::Masked
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Bad,
    Good,
    Skipped,
    /// It always fails in another way.
    Masked,
    Untestable,
    Unfinished,
}

impl Standing {
    pub fn word(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Good => "good",
            Self::Skipped => "skipped",
            Self::Masked => "masked",
            Self::Untestable => "untestable",
            Self::Unfinished => "unfinished",
        }
    }
}

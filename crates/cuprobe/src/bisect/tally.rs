//! What the runs of one version add up to.

use super::bug::{Hidden, Rules, Sighting, Target};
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
    /// The signature of its first bad run, or why it is untestable.
    pub note: String,
    /// It cannot be installed or started.
    pub is_broken: bool,
}

impl Tally {
    /// A run that `hidden` explains counts as one without the bug.
    pub fn new(evidence: &Evidence, target: &Target, hidden: Option<&Hidden>) -> Self {
        let mut tally = Self { other: evidence.wrong_drivers, ..Self::default() };
        let mut first_bad = None;
        let mut reasons = Vec::new();
        let mut hiding_runs = 0;
        for run in &evidence.runs {
            let sighting = target.sighting(run);
            let is_explained = hidden.is_some_and(|hidden| hidden.explains(&sighting));
            tally.counts.is_costly |= run.costs_a_reboot();
            match &sighting {
                Sighting::Bad(signature) => {
                    tally.counts.bad += 1;
                    first_bad.get_or_insert(signature.to_string());
                    continue;
                }
                Sighting::Clean => {
                    tally.passes += 1;
                    tally.counts.clean += 1;
                    continue;
                }
                Sighting::Skipped => {
                    tally.skips += 1;
                    reasons.push("unsupported".into());
                }
                Sighting::Masked(signature) => {
                    reasons.push(format!("fails in another way: {signature}"));
                    if target.rules == Rules::FirstWord || run.costs_a_reboot() {
                        tally.counts.other_failures += 1;
                    }
                }
                Sighting::Untestable(reason) => {
                    reasons.push(reason.clone());
                    tally.is_broken = true;
                }
            }
            tally.other += 1;
            if is_explained {
                tally.counts.clean += 1;
            } else {
                hiding_runs += 1;
            }
        }
        reasons.extend(evidence.obstacle.clone());
        tally.is_broken |= evidence.obstacle.is_some();
        let telling_runs = tally.counts.clean + tally.counts.bad;
        let keeps_hiding = hiding_runs >= HIDING_RUNS_TO_GIVE_UP + HIDING_RUNS_FOR_EACH_PASS * telling_runs;
        tally.counts.is_blocked = tally.is_broken || (target.rules == Rules::OneBug && keeps_hiding);
        tally.note = first_bad.or(reasons.into_iter().next()).unwrap_or_default();
        tally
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

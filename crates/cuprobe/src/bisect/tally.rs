//! What the runs of one version add up to.

use super::bug::{Sighting, Target};
use super::run::Run;
use super::search::Counts;

/// An ordering case skips now and then, when its control shows no race. So a version counts as skipping
/// only once its skips outnumber its passes by this many.
const SKIPS_TO_BELIEVE: u32 = 5;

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
    pub skips: u32,
    /// Runs that were neither bad nor passed.
    pub other: u32,
    /// The signature of its first bad run, or why it is untestable.
    pub note: String,
    /// It cannot be tested, for another reason than a skip.
    pub is_broken: bool,
}

impl Tally {
    /// Where `hiding_is_clean`, a run in which the bug could not show counts as one without it.
    pub fn new(evidence: &Evidence, target: &Target, hiding_is_clean: bool) -> Self {
        let mut tally = Self { other: evidence.wrong_drivers, ..Self::default() };
        let mut first_bad = None;
        let mut reasons = Vec::new();
        for run in &evidence.runs {
            let sighting = target.sighting(run);
            tally.other += u32::from(!matches!(sighting, Sighting::Bad(_) | Sighting::Clean));
            match sighting {
                Sighting::Bad(signature) => {
                    tally.counts.bad += 1;
                    tally.counts.is_costly |= run.costs_a_reboot();
                    first_bad.get_or_insert(signature.to_string());
                }
                Sighting::Clean => {
                    tally.passes += 1;
                    tally.counts.clean += 1;
                }
                Sighting::Skipped => {
                    tally.skips += 1;
                    tally.counts.clean += u32::from(hiding_is_clean);
                }
                Sighting::Masked(signature) => {
                    reasons.push(format!("fails in another way: {signature}"));
                    if hiding_is_clean && !run.is_slow_to_fail(&signature) {
                        tally.counts.clean += 1;
                    } else {
                        tally.counts.other_failures += 1;
                        tally.counts.is_costly |= run.costs_a_reboot();
                    }
                }
                Sighting::Untestable(reason) => {
                    reasons.push(reason);
                    tally.is_broken = true;
                }
            }
        }
        reasons.extend(evidence.obstacle.clone());
        if tally.is_skipped() {
            reasons.push("unsupported".into());
        }
        tally.is_broken |= evidence.obstacle.is_some();
        tally.counts.is_blocked = tally.is_broken || (tally.is_skipped() && !hiding_is_clean);
        tally.note = first_bad.or(reasons.into_iter().next()).unwrap_or_default();
        tally
    }

    pub fn is_skipped(&self) -> bool {
        self.skips >= self.passes + self.counts.bad + SKIPS_TO_BELIEVE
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
        } else if self.skips == self.counts.clean {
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

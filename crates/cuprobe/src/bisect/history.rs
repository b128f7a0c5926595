//! What the events so far add up to: which runs count as the failure, and what is untestable.

use super::journal::{Event, Run};
use super::search::Counts;
use crate::judge::Status;
use crate::signature::GUEST_LOST;
use std::collections::HashMap;

/// The user may stop cuprobe or the machine too, so one lost run is not held against a version.
const LOSSES_TO_BELIEVE: u32 = 3;

#[derive(Clone, Default)]
pub struct Tally {
    pub counts: Counts,
    /// Runs that failed in another way, or tested nothing.
    pub other: u32,
    pub lost: u32,
    /// The signature of its first bad run, or why it is untestable.
    pub note: String,
    pub had_wrong_driver: bool,
    machine_downs: u32,
    /// Runs or switches that were begun since one last ended.
    unfinished: u32,
}

impl Tally {
    fn set_note(&mut self, note: &str) {
        if self.counts.bad == 0 && !self.counts.is_untestable() {
            self.note = note.into();
        }
    }

    fn block(&mut self, reason: &str) {
        self.set_note(reason);
        self.counts.is_blocked = true;
    }
}

/// A run or a switch that has begun and not ended.
#[derive(Clone)]
pub struct InFlight {
    pub index: usize,
    pub is_run: bool,
    pub boot_id: Option<String>,
}

#[derive(Default)]
pub struct History {
    pub tallies: Vec<Tally>,
    /// The first word of the failure that is searched for: that of the first one seen.
    failure: Option<String>,
    pub in_flight: Option<InFlight>,
    /// The version that was last switched to, and the one that the user is to install.
    pub switched_to: Option<usize>,
    pub asked_for: Option<usize>,
    pub switches: u32,
    pub runs: u32,
    bad_text: Option<String>,
    is_manual: bool,
    indices: HashMap<String, usize>,
}

impl History {
    pub fn new(labels: &[String], bad_text: Option<String>, is_manual: bool) -> Self {
        Self {
            tallies: vec![Tally::default(); labels.len()],
            indices: labels.iter().cloned().zip(0..).collect(),
            bad_text,
            is_manual,
            ..Self::default()
        }
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), String> {
        let find = |label: &String| {
            self.indices.get(label).copied().ok_or(format!("{label} is not in the version list"))
        };
        let was_in_flight = self.in_flight.take();
        match event {
            Event::Asked { version } => {
                (self.asked_for, self.switched_to) = (Some(find(version)?), None);
            }
            Event::Switching { version, boot_id } | Event::Running { version, boot_id } => {
                let (index, is_run) = (find(version)?, matches!(event, Event::Running { .. }));
                self.in_flight = Some(InFlight { index, is_run, boot_id: boot_id.clone() });
                self.runs += u32::from(is_run);
                if !is_run {
                    self.switched_to = None;
                    self.switches += 1;
                }
            }
            Event::Switched { version } => {
                (self.asked_for, self.switched_to) = (None, Some(find(version)?));
                // A hook's switch was counted when it began.
                self.switches += u32::from(was_in_flight.is_none());
            }
            Event::Untestable { version, reason } => {
                self.tallies[find(version)?].block(reason);
                self.asked_for = None;
            }
            Event::Ran { version, run } => self.count(find(version)?, run),
            Event::Lost { version, machine_down } => {
                let was_a_run = was_in_flight.is_some_and(|flight| flight.is_run);
                self.lose(find(version)?, was_a_run, *machine_down);
            }
            Event::Retry => {
                for tally in self.tallies.iter_mut().filter(|tally| tally.counts.is_untestable()) {
                    *tally = Tally::default();
                }
            }
            Event::Cancelled => {}
            Event::Torn => self.in_flight = was_in_flight,
        }
        Ok(())
    }

    fn count(&mut self, index: usize, run: &Run) {
        let tally = &mut self.tallies[index];
        tally.unfinished = 0;
        if let Some(contradiction) = &run.wrong_driver {
            tally.other += 1;
            // A person may simply have forgotten to install it, and is asked once more.
            if self.is_manual && !tally.had_wrong_driver {
                self.switched_to = None;
            } else {
                tally.block(contradiction);
            }
            tally.had_wrong_driver = true;
        } else if matches!(run.status, Status::Skip | Status::Untested) {
            tally.other += 1;
            tally.block(&run.signature.to_string());
        } else if run.status == Status::Pass && !run.matched {
            tally.counts.clean += 1;
        } else {
            tally.counts.is_costly |= run.unkillable;
            let is_bad = self.is_the_failure(run.signature.kind(), run.matched);
            self.fail(index, &run.signature.to_string(), is_bad);
        }
    }

    fn is_the_failure(&mut self, kind: &str, matched: bool) -> bool {
        match self.bad_text {
            Some(_) => matched,
            None => self.failure.get_or_insert_with(|| kind.into()) == kind,
        }
    }

    fn fail(&mut self, index: usize, signature: &str, is_bad: bool) {
        let tally = &mut self.tallies[index];
        if is_bad {
            if tally.counts.bad == 0 {
                tally.note = signature.into();
            }
            tally.counts.bad += 1;
        } else {
            tally.set_note(&format!("fails in another way: {signature}"));
            tally.other += 1;
            tally.counts.other_failures += 1;
        }
    }

    fn lose(&mut self, index: usize, was_a_run: bool, machine_down: bool) {
        let is_asked_for = self.bad_text.as_ref().is_some_and(|text| GUEST_LOST.contains(text));
        let is_searched_for = is_asked_for || self.failure.as_deref() == Some(GUEST_LOST);
        let tally = &mut self.tallies[index];
        tally.lost += u32::from(was_a_run);
        if was_a_run && machine_down {
            tally.machine_downs += 1;
            if is_searched_for || tally.machine_downs >= LOSSES_TO_BELIEVE {
                tally.counts.is_costly = true;
                let is_bad = self.is_the_failure(GUEST_LOST, is_asked_for);
                self.fail(index, GUEST_LOST, is_bad);
            }
        } else {
            tally.unfinished += 1;
            if tally.unfinished >= LOSSES_TO_BELIEVE {
                tally.block(&format!("{LOSSES_TO_BELIEVE} attempts in a row never finished"));
            }
        }
    }
}

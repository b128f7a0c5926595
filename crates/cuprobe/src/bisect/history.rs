//! What the events so far add up to: the evidence on each version, and the step that is in flight.

use super::bug::{Bug, Target};
use super::journal::{Event, Identity};
use super::run::Run;
use super::tally::{Evidence, Standing, Tally};
use crate::result::signature::GUEST_LOST;
use std::collections::HashMap;

/// The user may stop cuprobe or the machine too, so one lost run is not held against a version.
const LOSSES_TO_BELIEVE: u32 = 3;

/// A run or a switch that has begun and not ended.
#[derive(Clone)]
pub struct InFlight {
    pub index: usize,
    pub is_run: bool,
    pub boot_id: Option<String>,
}

#[derive(Default)]
pub struct History {
    pub evidence: Vec<Evidence>,
    /// Derived from the evidence and the target.
    pub tallies: Vec<Tally>,
    pub target: Target,
    /// Every bug that has been the target.
    pub followed: Vec<Bug>,
    pub in_flight: Option<InFlight>,
    /// The version that was last switched to.
    pub switched_to: Option<usize>,
    /// The version that `--manual` has asked the user to install.
    pub asked_for: Option<usize>,
    pub switches: u32,
    pub runs: u32,
    /// The versions to which [`Bug::hidden`] applies: from the end that hides the bug, up to the first
    /// version that passes.
    hidden: Option<[usize; 2]>,
    is_manual: bool,
    indices: HashMap<String, usize>,
}

impl History {
    pub fn new(identity: &Identity) -> Self {
        let labels = &identity.versions;
        Self {
            evidence: vec![Evidence::default(); labels.len()],
            tallies: vec![Tally::default(); labels.len()],
            target: Target { text: identity.bad.clone(), bug: None },
            is_manual: identity.manual,
            indices: labels.iter().cloned().zip(0..).collect(),
            ..Self::default()
        }
    }

    fn find(&self, label: &str) -> Result<usize, String> {
        self.indices.get(label).copied().ok_or(format!("{label} is not in the version list"))
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), String> {
        let was_in_flight = self.in_flight.take();
        match event {
            Event::Asked { version } => {
                self.asked_for = Some(self.find(version)?);
                self.switched_to = None;
            }
            Event::Switching { version, boot_id } | Event::Running { version, boot_id } => {
                let index = self.find(version)?;
                let is_run = matches!(event, Event::Running { .. });
                self.in_flight = Some(InFlight { index, is_run, boot_id: boot_id.clone() });
                self.runs += u32::from(is_run);
                if !is_run {
                    self.switched_to = None;
                    self.switches += 1;
                }
            }
            Event::Switched { version } => {
                self.asked_for = None;
                self.switched_to = Some(self.find(version)?);
                // A hook's switch was counted when it began.
                self.switches += u32::from(was_in_flight.is_none());
            }
            Event::Untestable { version, reason } => {
                self.block(self.find(version)?, reason);
                self.asked_for = None;
            }
            Event::Ran { version, run } => self.add_run(self.find(version)?, run),
            Event::Lost { version, machine_down } => {
                let was_a_run = was_in_flight.is_some_and(|flight| flight.is_run);
                self.lose(self.find(version)?, was_a_run, *machine_down);
            }
            Event::Following(bug) => self.follow(bug)?,
            Event::Retry => {
                for index in 0..self.tallies.len() {
                    if self.tallies[index].counts.is_untestable() {
                        self.evidence[index] = Evidence::default();
                        self.count(index);
                    }
                }
            }
            Event::Cancelled => {}
            Event::Torn => self.in_flight = was_in_flight,
        }
        Ok(())
    }

    fn is_hidden(&self, index: usize) -> bool {
        self.hidden.is_some_and(|[from, to]| (from.min(to)..=from.max(to)).contains(&index))
    }

    /// Recomputes a version's tally from its evidence.
    fn count(&mut self, index: usize) {
        let hidden = self.target.hidden().filter(|_| self.is_hidden(index));
        self.tallies[index] = Tally::new(&self.evidence[index], &self.target, hidden);
    }

    fn count_all(&mut self) {
        for index in 0..self.tallies.len() {
            self.count(index);
        }
    }

    fn follow(&mut self, bug: &Bug) -> Result<(), String> {
        self.hidden = match &bug.hidden {
            Some(hidden) => Some([self.find(&hidden.from)?, self.find(&hidden.to)?]),
            None => None,
        };
        self.target.bug = Some(bug.clone());
        self.followed.push(bug.clone());
        self.count_all();
        Ok(())
    }

    fn block(&mut self, index: usize, reason: &str) {
        self.evidence[index].obstacle.get_or_insert_with(|| reason.into());
        self.count(index);
    }

    fn add_run(&mut self, index: usize, run: &Run) {
        let evidence = &mut self.evidence[index];
        evidence.unfinished = 0;
        if let Some(contradiction) = &run.wrong_driver {
            evidence.wrong_drivers += 1;
            // A person may simply have forgotten to install it, and is asked once more.
            if self.is_manual && evidence.wrong_drivers == 1 {
                self.switched_to = None;
                return self.count(index);
            }
            return self.block(index, contradiction);
        }
        evidence.runs.push(run.clone());
        let hidden = self.target.hidden().filter(|_| self.is_hidden(index));
        self.tallies[index].add(run, &self.target, hidden);
        if let Some([from, to]) = self.hidden
            && index != to
            && self.is_hidden(index)
            && self.tallies[index].standing() == Standing::Good
        {
            self.hidden = Some([from, index]);
            self.count_all();
        }
    }

    fn lose(&mut self, index: usize, was_a_run: bool, machine_down: bool) {
        let is_searched_for = match (&self.target.text, &self.target.bug) {
            (Some(text), _) => GUEST_LOST.contains(text),
            (None, bug) => bug.as_ref().is_some_and(|bug| bug.kind.fits(&GUEST_LOST.into())),
        };
        let evidence = &mut self.evidence[index];
        evidence.lost += u32::from(was_a_run);
        if was_a_run && machine_down {
            evidence.machine_downs += 1;
            if is_searched_for || evidence.machine_downs >= LOSSES_TO_BELIEVE {
                self.add_run(index, &Run::that_lost_the_guest(is_searched_for && self.target.text.is_some()));
            }
        } else {
            evidence.unfinished += 1;
            if evidence.unfinished >= LOSSES_TO_BELIEVE {
                self.block(index, &format!("{LOSSES_TO_BELIEVE} attempts in a row never finished"));
            }
        }
    }
}

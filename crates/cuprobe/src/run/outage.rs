//! A driver that has worked in this run, and no longer starts, as when a layer's server has died.

use crate::cli::text::first_word;
use crate::judge::{CaseJudgement, Judgement};
use crate::result::{Status, full_name};
use std::collections::BTreeSet;

/// A device, whether the program was told to take the direct route, and the runtime that it tests in place of libcuda.
pub type Place = (u32, bool, Option<String>);

#[derive(Default)]
pub struct Outages {
    worked_in: BTreeSet<Place>,
    /// The latest case that was tested.
    worked_until: String,
    /// Whether the present outage has been waited for in vain.
    pub has_given_up: bool,
    /// The failed starts that were part of an outage.
    pub count: u64,
}

pub fn has_not_started(judgement: &Judgement) -> bool {
    judgement.whole.signature.may_be_an_outage() && !judgement.has_reached_a_case()
}

impl Outages {
    /// Takes each run that has ended. Says whether it is part of an outage.
    pub fn note(&mut self, probe: &str, place: &Place, judgement: &Judgement) -> bool {
        if has_not_started(judgement) {
            let has_worked = self.worked_in.contains(place);
            self.count += u64::from(has_worked);
            return has_worked;
        }
        if let Some(last) = judgement.cases.iter().rfind(|case| case.status.is_tested()) {
            self.worked_in.insert(place.clone());
            self.worked_until = full_name(probe, &last.name);
            self.has_given_up = false;
        }
        false
    }

    pub fn what_happened(&self) -> String {
        format!("CUDA worked until {}, so the GPU or the layer's server has gone since", self.worked_until)
    }

    /// Replaces the program's own advice, which is for a machine on which CUDA has never started.
    pub fn explain(&self, judgement: &mut Judgement) {
        for entry in judgement.cases.iter_mut().filter(|case| case.is_own()).chain([&mut judgement.whole]) {
            entry.diagnosis.retain(|line| first_word(line) != "HINT");
            entry.diagnosis.push(format!("HINT {}", self.what_happened()));
        }
    }
}

/// The run after the driver's return has the results, and keeps the outage as a problem of its own.
pub fn keep_in(later: &mut Judgement, outage: CaseJudgement) {
    later.cases.retain(|case| !case.is_own() || case.status.is_problem());
    if later.whole.status != Status::Fail {
        later.whole = outage.clone();
    }
    later.cases.insert(0, outage);
}

/// An outage strikes whichever route is being taken at the time.
pub fn blame_no_route(judgement: &mut Judgement) {
    for entry in judgement.cases.iter_mut().filter(|entry| entry.signature.may_be_an_outage()) {
        entry.only_by = None;
    }
}

//! Makes one result for each case out of a probe's runs by the two routes.

use super::{CaseJudgement, Judgement};
use crate::cli::text::group_by;
use crate::result::Status;
use probe_core::Route;

impl Judgement {
    /// `self` took the runtime route. `direct` may cover only some of its cases.
    pub fn join(mut self, mut direct: Judgement) -> Judgement {
        self.blame_failure_to_start(&direct);
        direct.blame_failure_to_start(&self);
        self.mark_failures_not_in(&direct, Route::Runtime);
        direct.mark_failures_not_in(&self, Route::Direct);

        let mut cases = Vec::new();
        let all = self.cases.into_iter().chain(direct.cases);
        for (_, entries) in group_by(all.map(|entry| (entry.name.clone(), entry))) {
            cases.extend(join_entries(entries));
        }
        cases.sort_by_key(|entry| !entry.is_own());
        self.facts.routes.extend(direct.facts.routes);
        self.facts.routes.dedup();
        self.facts.unkillable |= direct.facts.unkillable;
        self.facts.gpu = self.facts.gpu.or(direct.facts.gpu);
        self.facts.other_gpus = self.facts.other_gpus.or(direct.facts.other_gpus);
        let whole = if weight(&direct.whole) > weight(&self.whole) { direct.whole } else { self.whole };
        Judgement { whole, cases, ending: direct.ending, facts: self.facts }
    }

    /// A GPU that passes by one route is there, so the other route's "no driver" is a failure.
    fn blame_failure_to_start(&mut self, other: &Judgement) {
        if other.whole.status == Status::Pass {
            for entry in self.cases.iter_mut().chain([&mut self.whole]) {
                if entry.signature.is_no_driver() {
                    entry.status = Status::Fail;
                }
            }
        }
    }

    fn mark_failures_not_in(&mut self, other: &Judgement, route: Route) {
        for entry in self.cases.iter_mut().filter(|entry| entry.status == Status::Fail) {
            let mut theirs = other.cases.iter().filter(|theirs| theirs.name == entry.name);
            let was_run = match entry.is_own() {
                true => other.whole.status.is_tested(),
                false => theirs.clone().any(|theirs| theirs.status.is_tested()),
            };
            if was_run && !theirs.any(|theirs| theirs.is_same_problem(entry)) {
                entry.only_by = Some(route);
            }
        }
    }
}

/// A pass by one route outweighs a skip by the other, but not a case that the other never reached.
fn weight(entry: &CaseJudgement) -> u8 {
    match entry.status {
        Status::Skip => 0,
        Status::Pass => 1,
        Status::NotRun => 2,
        Status::Untested => 3,
        Status::Fail => 4,
    }
}

/// Each distinct problem of one case, or else its weightiest result.
fn join_entries(entries: Vec<CaseJudgement>) -> Vec<CaseJudgement> {
    let (problems, others): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.status.is_problem());
    let mut distinct: Vec<CaseJudgement> = Vec::new();
    for problem in problems {
        if !distinct.iter().any(|known| known.is_same_problem(&problem)) {
            distinct.push(problem);
        }
    }
    if distinct.is_empty() {
        distinct.extend(others.into_iter().max_by_key(weight));
    }
    distinct
}

//! Chooses the bug to follow, by running both ends of the list, and then hands over to the search. Pure.

use super::bug::{Bug, Hidden, Sighting};
use super::history::History;
use super::search::{Answer, Search, Step};
use super::tally::Tally;
use crate::cli::text::group_by;
use crate::result::Kind;
use std::cmp::Reverse;

pub enum Next {
    Step(Step),
    /// The bug to follow, and the other cases in which the ends differ.
    Follow(Bug, Vec<String>),
}

pub struct Survey<'a> {
    pub history: &'a History,
    pub labels: &'a [String],
    pub end_runs: u32,
}

/// What one end shows of a bug that the other end has, from the most telling to the least.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum FarEnd {
    Passes,
    Skips,
    FailsOtherwise(Kind),
    /// The search will take the next testable version as the end.
    Untestable,
}

impl Survey<'_> {
    pub fn next(&self) -> Next {
        let History { target, tallies, switched_to, .. } = self.history;
        if target.bug.is_none() {
            return self.measure_ends(*switched_to);
        }
        let versions: Vec<_> = tallies.iter().map(|tally| tally.counts).collect();
        match (Search { versions: &versions, end_runs: self.end_runs }).next(*switched_to) {
            // A flaky bug has turned up at the other end after all. There may be a better one.
            Step::Done(Answer::BothEndsFail(ends)) => {
                self.choose(ends).unwrap_or(Next::Step(Step::Done(Answer::BothEndsFail(ends))))
            }
            step => Next::Step(step),
        }
    }

    /// `current` is the version that can be run without a switch.
    fn measure_ends(&self, current: Option<usize>) -> Next {
        let tallies = &self.history.tallies;
        let can_be_an_end = |&index: &usize| !tallies[index].is_broken || tallies[index].counts.bad > 0;
        let open: Vec<_> = (0..tallies.len()).filter(can_be_an_end).collect();
        let mut open = open.as_slice();
        while let &[first, .., last] = open {
            let ends = [first, last];
            let installed_end = current.filter(|index| ends.contains(index));
            if let Some(end) =
                installed_end.into_iter().chain(ends).find(|&end| !self.is_measured(&tallies[end]))
            {
                return Next::Step(Step::Run(end));
            } else if let Some(choice) = self.choose(ends) {
                return choice;
            }
            let [first_fails, last_fails] = ends.map(|end| tallies[end].counts.bad > 0);
            if tallies[first].counts.is_untestable() || (last_fails && !first_fails) {
                open = &open[1..];
            } else if tallies[last].counts.is_untestable() || (first_fails && !last_fails) {
                open = &open[..open.len() - 1];
            } else if !first_fails {
                return Next::Step(Step::Done(Answer::NeitherEndFails(ends)));
            } else {
                let unsure = installed_end.into_iter().chain(ends).find(|&end| self.may_hide_a_flake(end));
                return Next::Step(unsure.map_or(Step::Done(Answer::BothEndsFail(ends)), Step::Run));
            }
        }
        Next::Step(Step::Done(Answer::TooFewTestable))
    }

    fn is_measured(&self, tally: &Tally) -> bool {
        let counts = tally.counts;
        let has_shown_something = counts.bad > 0 || counts.is_untestable() || counts.clean >= self.end_runs;
        has_shown_something && !counts.needs_more_failures(self.end_runs)
    }

    /// Whether an end deserves more runs. A case that always fails ends the measuring after a few, too few to
    /// show another case that fails only now and then.
    fn may_hide_a_flake(&self, index: usize) -> bool {
        let runs = &self.history.evidence[index].runs;
        let is_cheap =
            runs.iter().all(|run| run.results().iter().all(|result| !run.is_slow_to_fail(&result.signature)));
        let has_other_cases = runs.iter().any(|run| run.has_passing_case());
        self.history.target.text.is_none()
            && has_other_cases
            && is_cheap
            && runs.len() < self.end_runs as usize
    }

    /// A bug that only one end has, and that has not been followed before. A regression goes before a fix,
    /// and a frequent failure before a rare one.
    fn choose(&self, [first, last]: [usize; 2]) -> Option<Next> {
        let mut candidates = Vec::new();
        for (near, far) in [(last, first), (first, last)] {
            let bugs =
                self.history.evidence[near].runs.iter().flat_map(|run| self.history.target.bugs_in(run));
            for (mut bug, sightings) in group_by(bugs.map(|bug| (bug, ()))) {
                let is_new =
                    !self.history.followed.iter().any(|old| old.case == bug.case && old.kind == bug.kind);
                let Some(far_end) = self.far_end(&bug, far, near == last).filter(|_| is_new) else {
                    continue;
                };
                let hidden =
                    |by| Hidden { from: self.labels[far].clone(), to: self.labels[near].clone(), by };
                bug.hidden = match &far_end {
                    FarEnd::Skips => Some(hidden(None)),
                    FarEnd::FailsOtherwise(kind) => Some(hidden(Some(kind.clone()))),
                    FarEnd::Passes | FarEnd::Untestable => None,
                };
                let is_last_resort = far_end == FarEnd::Untestable;
                let is_a_fix = near == first;
                let lacks_a_stage_or_call = bug.kind.words().count() == 1;
                let rank = (
                    is_last_resort,
                    is_a_fix,
                    bug.hidden.is_some(),
                    lacks_a_stage_or_call,
                    Reverse(sightings.len()),
                );
                candidates.push((rank, bug));
            }
        }
        candidates.sort_by_key(|(rank, _)| *rank);
        let mut by_case = group_by(candidates.into_iter().map(|(_, bug)| (bug.subject(), bug))).into_iter();
        let (_, mut best) = by_case.next()?;
        Some(Next::Follow(best.remove(0), by_case.map(|(name, _)| name).collect()))
    }

    /// `None` if the bug is not worth following.
    fn far_end(&self, bug: &Bug, index: usize, is_in_the_newer_end: bool) -> Option<FarEnd> {
        let is_the_users_choice = self.history.target.text.is_some();
        let mut best = is_the_users_choice.then_some(FarEnd::Untestable);
        for run in &self.history.evidence[index].runs {
            let shown = match self.history.target.sighting_of(bug, run) {
                Sighting::Bad(_) => return None,
                Sighting::Clean => FarEnd::Passes,
                Sighting::Skipped => FarEnd::Skips,
                // An end needs many runs to count as free of the bug, which hangs would make endless.
                Sighting::Masked(signature) if run.is_slow_to_fail(&signature) => continue,
                Sighting::Masked(signature) if is_in_the_newer_end || is_the_users_choice => {
                    FarEnd::FailsOtherwise(Kind::place_of(&signature))
                }
                Sighting::Masked(_) | Sighting::Untestable(_) => continue,
            };
            best = best.into_iter().chain([shown]).min();
        }
        best
    }
}

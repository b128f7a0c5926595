//! What changed between runs: case by case, or probe by probe where a file has no cases.

use super::run::{Cell, Run};
use crate::result::{Kind, Status};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Regressed,
    FailingDifferently,
    Fixed,
    Missing,
    New,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    WholeProbe,
    OwnResult,
    /// An own result with a new failure, which stops cases that the first run tested.
    OwnResultThatBlocks,
    Case,
}

/// One result in the first run, and in another.
pub struct Pair {
    pub title: String,
    pub before: Cell,
    pub after: Cell,
    level: Level,
}

impl Pair {
    fn change(&self) -> Option<Change> {
        use Status::{Fail, NotRun, Pass, Skip, Untested};
        match (self.before.status, self.after.status) {
            _ if self.level == Level::OwnResultThatBlocks => Some(Change::Regressed),
            (Pass, Fail | Untested) => Some(Change::Regressed),
            (Skip, Fail) if self.level == Level::Case => Some(Change::Regressed),
            (Fail | Untested, Pass) => Some(Change::Fixed),
            (Fail | Untested, Fail | Untested) => {
                self.has_changed_kind().then_some(Change::FailingDifferently)
            }
            (before, after) if before == after => None,
            (Pass | Fail | Untested, _) | (_, NotRun) => Some(Change::Missing),
            _ => Some(Change::New),
        }
    }

    fn has_changed_kind(&self) -> bool {
        let has_another_kind = |cell: &Cell, other: &Cell| {
            let is_shared =
                |signature| other.signatures.iter().any(|theirs| Kind::of(signature).fits(theirs));
            !cell.signatures.iter().all(is_shared)
        };
        has_another_kind(&self.before, &self.after) || has_another_kind(&self.after, &self.before)
    }

    /// Whether both runs attempted it, and at least one got as far as testing the driver.
    fn is_a_shared_test(&self) -> bool {
        let statuses = [self.before.status, self.after.status];
        statuses.iter().any(|status| status.is_tested())
            && statuses.iter().all(|status| !matches!(status, Status::Skip | Status::NotRun))
    }
}

fn pairs(base: &Run, other: &Run, probe: &str) -> Vec<Pair> {
    let (Some(before), Some(after)) = (base.cases(probe), other.cases(probe)) else {
        let level = Level::WholeProbe;
        return vec![Pair { title: probe.into(), before: base.cell(probe), after: other.cell(probe), level }];
    };
    let mut pairs = Vec::new();
    for title in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let level = if title == probe { Level::OwnResult } else { Level::Case };
        let cell = |cases: &BTreeMap<String, Cell>| match cases.get(title) {
            Some(cell) => cell.clone(),
            None if level == Level::OwnResult => Cell::passed(),
            None => Cell::absent(),
        };
        pairs.push(Pair { title: title.clone(), before: cell(before), after: cell(after), level });
    }
    // A probe that has stopped starting is one change, and not one more for each case.
    let has_lost_cases =
        pairs.iter().any(|pair| pair.before.status.is_tested() && pair.after.status == Status::NotRun);
    if let Some(own) = pairs.iter_mut().find(|pair| pair.level == Level::OwnResult)
        && matches!(own.change(), Some(Change::Regressed | Change::FailingDifferently))
        && has_lost_cases
    {
        own.level = Level::OwnResultThatBlocks;
        pairs.retain(|pair| pair.after.status != Status::NotRun);
    }
    pairs
}

/// Runs that differ from the first in the same way.
pub struct Difference<'a> {
    pub change: Change,
    pub pair: Pair,
    pub runs: Vec<&'a str>,
}

pub struct Comparison<'a> {
    pub runs: &'a [Run],
    /// Runs that never reached their guests.
    pub unreached: &'a [Run],
    pub probes: BTreeSet<&'a str>,
    pub differences: Vec<Difference<'a>>,
    /// Runs that have no tested case in common with the first.
    pub unrelated: Vec<&'a str>,
}

impl<'a> Comparison<'a> {
    pub fn new(runs: &'a [Run], unreached: &'a [Run]) -> Self {
        let (base, others) = (&runs[0], &runs[1..]);
        let probes: BTreeSet<_> = runs.iter().flat_map(|run| run.probes.keys()).map(String::as_str).collect();
        let mut differences = BTreeMap::new();
        let mut unrelated = Vec::new();
        for run in others {
            let pairs: Vec<_> = probes.iter().flat_map(|probe| pairs(base, run, probe)).collect();
            if !pairs.iter().any(Pair::is_a_shared_test) {
                unrelated.push(run.name.as_str());
            }
            for pair in pairs {
                let Some(change) = pair.change() else { continue };
                let key = (change, pair.title.clone(), pair.after.text.clone());
                let first = Difference { change, pair, runs: Vec::new() };
                differences.entry(key).or_insert(first).runs.push(run.name.as_str());
            }
        }
        Self { runs, unreached, probes, differences: differences.into_values().collect(), unrelated }
    }

    pub fn count(&self, change: Change) -> usize {
        let matching = self.differences.iter().filter(|difference| difference.change == change);
        let unreached = if change == Change::Missing { self.unreached.len() } else { 0 };
        unreached + matching.map(|difference| difference.runs.len()).sum::<usize>()
    }

    /// Whether a case fails in another way, is no longer tested, or is newly tested and fails.
    pub fn fails_if_strict(&self) -> bool {
        !self.unreached.is_empty()
            || self.differences.iter().any(|Difference { change, pair, .. }| match change {
                Change::FailingDifferently => true,
                Change::Missing => pair.before.status.is_tested(),
                Change::New => pair.after.status == Status::Fail,
                _ => false,
            })
    }
}

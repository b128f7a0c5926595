//! What changed between runs, probe by probe.

use crate::judge::Status;
use crate::report::{Outcome, ProbeResult, Report};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Regressed,
    FailingDifferently,
    Fixed,
    Missing,
    New,
}

/// One probe's result in one run.
#[derive(Clone, Default, PartialEq)]
pub struct Cell {
    pub status: Option<Status>,
    pub signatures: BTreeSet<String>,
    pub text: String,
    /// The first problem's diagnosis and replay.
    pub details: Vec<String>,
}

impl Cell {
    pub fn new(report: &Report, result: &ProbeResult) -> Self {
        let mut signatures: BTreeSet<_> = result.problems().map(|o| o.signature.to_string()).collect();
        let mut notes: Vec<_> = result.problems().map(|o| result.describe(o)).collect();
        let (mut status, mut word) = (result.status(), result.status_word());
        if report.is_running(result) {
            // The file ends here: the probe may have taken the machine down.
            (status, word) = (Some(Status::Fail), "FAIL");
            signatures.insert("never finished".into());
            notes.push("never finished".into());
        }
        let details = result.problems().take(1).flat_map(Outcome::details);
        let text = format!("{word} {}", notes.join("; ")).trim_end().into();
        Self { status, signatures, text, details: details.collect() }
    }

    pub fn is_tested(&self) -> bool {
        matches!(self.status, Some(Status::Pass | Status::Fail))
    }

    pub fn change_from(&self, base: &Self) -> Option<Change> {
        use Status::{Fail, Pass, Untested};
        match (base.status, self.status) {
            (Some(Pass), Some(Pass)) => None,
            (Some(Pass), Some(Fail | Untested)) => Some(Change::Regressed),
            (Some(Fail | Untested), Some(Pass)) => Some(Change::Fixed),
            (Some(Fail | Untested), Some(Fail | Untested)) => {
                (base.signatures != self.signatures).then_some(Change::FailingDifferently)
            }
            (before, after) if before == after => None,
            (Some(Pass | Fail | Untested), _) | (_, None) => Some(Change::Missing),
            _ => Some(Change::New),
        }
    }
}

pub struct Run {
    pub name: String,
    pub cells: BTreeMap<String, Cell>,
    pub environment: BTreeMap<String, String>,
}

impl Run {
    pub fn new(name: String, report: &Report, with_device: bool) -> Self {
        let cell = |result: &ProbeResult| (result.title(with_device), Cell::new(report, result));
        let cells = report.results.iter().map(cell).collect();
        Self { name, cells, environment: environment(report) }
    }

    pub fn cell(&self, probe: &str) -> Cell {
        let absent = || Cell { text: "absent".into(), ..Cell::default() };
        self.cells.get(probe).cloned().unwrap_or_else(absent)
    }
}

fn environment(report: &Report) -> BTreeMap<String, String> {
    let system = &report.system;
    let mut facts = BTreeMap::<String, BTreeSet<String>>::new();
    let mut note = |name: &str, value: Option<&str>| {
        facts.entry(name.into()).or_default().extend(value.map(String::from));
    };
    note("cuprobe", Some(&report.cuprobe));
    note("hostname", system.hostname.as_deref());
    note("kernel", system.kernel.as_deref());
    note("guest", system.guest.as_deref());
    note("module version", system.module_version.as_deref());
    note("module flavour", system.module_flavour.as_deref());
    for (name, value) in &system.variables {
        note(name, Some(value));
    }
    for result in &report.results {
        for (name, value) in result.driver.iter().flat_map(|driver| driver.fields()) {
            note(&format!("driver {name}"), Some(value));
        }
        note("device", result.gpu.as_deref());
        note("device number", Some(&result.device.to_string()));
        note("image", result.image.as_deref());
        let args = result.args.iter().filter(|&arg| arg != "--fail-fast");
        note("arguments", Some(&*crate::text::quote_all(args)).filter(|args| !args.is_empty()));
        for case in &result.skipped_cases {
            note("skipped cases", Some(&format!("{}/{case}", result.probe)));
        }
    }
    let join = |values: BTreeSet<String>| Vec::from_iter(values).join(", ");
    let known = facts.into_iter().filter(|(_, values)| !values.is_empty());
    known.map(|(name, values)| (name, join(values))).collect()
}

/// Runs that differ from the first in the same way.
pub struct Finding<'a> {
    pub change: Change,
    pub probe: &'a str,
    pub before: Cell,
    pub after: Cell,
    pub runs: Vec<&'a str>,
}

pub struct Comparison<'a> {
    pub runs: &'a [Run],
    pub probes: BTreeSet<&'a str>,
    pub findings: Vec<Finding<'a>>,
    /// Runs of which nothing can be said.
    pub unrelated: Vec<&'a str>,
}

impl<'a> Comparison<'a> {
    pub fn new(runs: &'a [Run]) -> Self {
        let (base, others) = (&runs[0], &runs[1..]);
        let probes: BTreeSet<_> = runs.iter().flat_map(|run| run.cells.keys()).map(|p| &**p).collect();
        let mut findings = BTreeMap::new();
        for &probe in &probes {
            for run in others {
                let (before, after) = (base.cell(probe), run.cell(probe));
                let Some(change) = after.change_from(&before) else {
                    continue;
                };
                let key = (change, probe, after.text.clone());
                let first = Finding { change, probe, before, after, runs: Vec::new() };
                findings.entry(key).or_insert(first).runs.push(&*run.name);
            }
        }
        let shares_a_test = |run: &Run| {
            probes.iter().any(|probe| {
                let pair = [base.cell(probe), run.cell(probe)];
                pair.iter().any(Cell::is_tested)
                    && pair.iter().all(|cell| cell.status.is_some_and(|s| s != Status::Skip))
            })
        };
        let unrelated = others.iter().filter(|run| !shares_a_test(run)).map(|run| &*run.name);
        let unrelated = unrelated.collect();
        Self { runs, probes, findings: findings.into_values().collect(), unrelated }
    }

    pub fn count(&self, change: Change) -> usize {
        let matching = self.findings.iter().filter(|finding| finding.change == change);
        matching.map(|finding| finding.runs.len()).sum()
    }
}

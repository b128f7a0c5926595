//! A saved run, in the form in which it is compared.

use crate::report::{Outcome, Outcomes, ProbeResult, Report};
use crate::result::{OWN_RESULT, Status, full_name};
use probe_core::Verdict;
use std::collections::{BTreeMap, BTreeSet};

/// Said of the probe that was running when a file ends.
pub const UNFINISHED: &str = "never finished";

/// The result of one probe, or of one case, in one run.
#[derive(Clone, Default)]
pub struct Cell {
    pub status: Status,
    pub signatures: Vec<Verdict>,
    pub text: String,
    /// The first problem's diagnosis and replay.
    pub details: Vec<String>,
}

impl Cell {
    fn new(outcomes: &Outcomes) -> Self {
        let status = outcomes.status();
        Self {
            status,
            signatures: outcomes.problems().map(|outcome| outcome.signature.clone()).collect(),
            text: format!("{} {}", status.word(), outcomes.describe_problems().join("; ")).trim_end().into(),
            details: outcomes.problems().take(1).flat_map(Outcome::details).collect(),
        }
    }

    pub fn absent() -> Self {
        Self { text: "absent".into(), ..Self::default() }
    }

    /// The own result of a probe in which nothing failed outside the cases.
    pub fn passed() -> Self {
        Self { status: Status::Pass, text: Status::Pass.word().into(), ..Self::default() }
    }

    /// The file ends here: the probe may have taken the machine down.
    fn mark_unfinished(&mut self) {
        let earlier = self.text.split_once(' ').filter(|_| !self.signatures.is_empty());
        self.text =
            format!("FAIL {}{UNFINISHED}", earlier.map_or(String::new(), |(_, notes)| format!("{notes}; ")));
        self.status = Status::Fail;
        self.signatures.push(UNFINISHED.into());
    }
}

pub struct Probe {
    pub cell: Cell,
    /// By title; the own result has the probe's title. Empty if the probe was not run, or the file has no cases.
    pub cases: BTreeMap<String, Cell>,
}

impl Probe {
    fn new(report: &Report, result: &ProbeResult, with_device: bool) -> Self {
        let mut cell = Cell::new(&result.outcomes);
        let mut cases = BTreeMap::new();
        if result.outcomes.runs() > 0 {
            for case in &result.cases {
                cases.insert(result.title(&case.name, with_device), Cell::new(&case.outcomes));
            }
        }
        if report.is_running(result) {
            cell.mark_unfinished();
            cases.entry(result.title(OWN_RESULT, with_device)).or_default().mark_unfinished();
        } else if cell.status == Status::Fail && result.named_cases().next().is_some() {
            cell.text += &format!(" ({})", result.case_counts());
        }
        Self { cell, cases }
    }
}

pub struct Run {
    pub name: String,
    pub probes: BTreeMap<String, Probe>,
    pub environment: BTreeMap<String, String>,
    pub why_not_reached: Option<String>,
}

impl Run {
    pub fn new(name: String, report: &Report, with_device: bool) -> Self {
        let probe = |result: &ProbeResult| {
            (result.title(OWN_RESULT, with_device), Probe::new(report, result, with_device))
        };
        Self {
            name,
            probes: report.results.iter().map(probe).collect(),
            environment: environment(report),
            why_not_reached: report.why_not_reached().map(String::from),
        }
    }

    pub fn cell(&self, probe: &str) -> Cell {
        self.probes.get(probe).map_or_else(Cell::absent, |probe| probe.cell.clone())
    }

    pub fn cases(&self, probe: &str) -> Option<&BTreeMap<String, Cell>> {
        self.probes.get(probe).map(|probe| &probe.cases).filter(|cases| !cases.is_empty())
    }
}

pub fn environment(report: &Report) -> BTreeMap<String, String> {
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
        for route in &result.routes {
            note("routes", Some(route));
        }
        note("device", result.gpu.as_deref());
        note("device number", Some(&result.device.to_string()));
        note("device address", result.pci.as_deref());
        note("image", result.image.as_deref());
        let args = result.args.iter().filter(|&arg| arg != "--fail-fast");
        note("arguments", Some(&*crate::cli::text::quote_all(args)).filter(|args| !args.is_empty()));
        for case in &result.skipped_cases {
            note("skipped cases", Some(&full_name(&result.probe, case)));
        }
    }
    let join = |values: BTreeSet<String>| Vec::from_iter(values).join(", ");
    let known = facts.into_iter().filter(|(_, values)| !values.is_empty());
    known.map(|(name, values)| (name, join(values))).collect()
}

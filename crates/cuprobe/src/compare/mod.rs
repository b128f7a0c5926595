//! `cuprobe compare`: sets saved runs side by side, each against the first.

mod render;

use crate::console;
use crate::error::{Error, Exit, Result};
use crate::judge::Status;
use crate::report::{Outcome, ProbeResult, Report};
use argh::FromArgs;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// Set runs saved by `run --json` side by side, each against the first.
#[derive(FromArgs)]
#[argh(subcommand, name = "compare", help_triggers("-h", "--help"))]
#[argh(error_code(1, "something regressed"), error_code(2, "bad usage, or an unreadable file"))]
#[argh(error_code(125, "a run has no tested probe in common with the first"))]
pub struct Options {
    /// two or more result files
    #[argh(positional, arg_name = "file")]
    files: Vec<PathBuf>,
    /// write Markdown, for a bug report
    #[argh(switch)]
    markdown: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Regressed,
    FailingDifferently,
    Fixed,
    Missing,
    New,
}

/// One probe's result in one run.
#[derive(Clone, Default, PartialEq)]
struct Cell {
    status: Option<Status>,
    signatures: BTreeSet<String>,
    text: String,
    /// The first problem's diagnosis and replay.
    details: Vec<String>,
}

impl Cell {
    fn new(report: &Report, result: &ProbeResult) -> Self {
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

    fn is_tested(&self) -> bool {
        matches!(self.status, Some(Status::Pass | Status::Fail))
    }

    fn change_from(&self, base: &Self) -> Option<Change> {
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

struct Run {
    name: String,
    cells: BTreeMap<String, Cell>,
    environment: BTreeMap<String, String>,
}

impl Run {
    fn new(name: String, report: &Report, with_device: bool) -> Self {
        let cell = |result: &ProbeResult| (result.title(with_device), Cell::new(report, result));
        let cells = report.results.iter().map(cell).collect();
        Self { name, cells, environment: environment(report) }
    }

    fn cell(&self, probe: &str) -> Cell {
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
struct Finding<'a> {
    change: Change,
    probe: &'a str,
    before: Cell,
    after: Cell,
    runs: Vec<&'a str>,
}

struct Comparison<'a> {
    runs: &'a [Run],
    probes: BTreeSet<&'a str>,
    findings: Vec<Finding<'a>>,
    /// Runs of which nothing can be said.
    unrelated: Vec<&'a str>,
}

impl<'a> Comparison<'a> {
    fn new(runs: &'a [Run]) -> Self {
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

    fn count(&self, change: Change) -> usize {
        let matching = self.findings.iter().filter(|finding| finding.change == change);
        matching.map(|finding| finding.runs.len()).sum()
    }
}

pub fn main(options: &Options) -> Result<Exit> {
    if options.files.len() < 2 {
        return Err(Error::usage("compare needs two or more files from `cuprobe run --json`"));
    }
    let reports: Vec<_> = options.files.iter().map(|f| Report::load(f)).collect::<Result<_>>()?;
    // Runs on one GPU each are compared with each other, whichever number the GPU had.
    let with_device = reports.iter().any(Report::covers_several_devices);
    let run = |(report, file): (&Report, &PathBuf)| {
        let is_unique =
            |label: &&String| reports.iter().filter(|other| other.label.as_ref() == Some(label)).count() == 1;
        let label = report.label.as_ref().filter(is_unique).cloned();
        Run::new(label.unwrap_or_else(|| file.display().to_string()), report, with_device)
    };
    let runs: Vec<_> = reports.iter().zip(&options.files).map(run).collect();
    let comparison = Comparison::new(&runs);
    console::say(&render::page(&comparison, options.markdown));
    Ok(match comparison.count(Change::Regressed) {
        0 if comparison.unrelated.is_empty() => Exit::Success,
        0 => Exit::CannotTest,
        _ => Exit::Failure,
    })
}

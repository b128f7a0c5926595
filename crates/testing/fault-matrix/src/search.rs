//! `--search`: measures how soon `call_sequence` finds each fault, how small it shrinks it, and how surely its C
//! file shows it.
//!
//! Those depend on the seed and on the machine's load, so they are figures and have no target. Only what must hold
//! for every seed is checked: a search finds each fault that always strikes, and a finding's C file, which is free of
//! races, builds and never fails on the sound library.

use crate::options::Options;
use crate::search_faults::FOR_THE_SEARCH;
use probe_core::contract::{SIMULATED_GPU, field};
use rayon::prelude::*;
use std::error::Error;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

/// How often the C file runs with the fault, and how often without.
const C_RUNS: usize = 3;

/// What one search achieved. The fields of the steps that it did not reach keep their defaults.
#[derive(Default)]
struct Outcome {
    seconds_to_find: Option<f64>,
    seconds_to_shrink: f64,
    steps: Option<usize>,
    has_c_program: bool,
    c_failures_with_fault: usize,
    c_failures_without: usize,
    /// The shrunk script and its rate, which are shown if its C file is not always right.
    finding: String,
}

/// Says whether the checks hold.
pub fn run(options: &Options) -> Result<bool, Box<dyn Error>> {
    let identity =
        Command::new(options.dist.join("wedge_ab")).arg("--libcuda").arg(&options.libcuda).output()?;
    if !String::from_utf8_lossy(&identity.stdout).contains(SIMULATED_GPU) {
        return Err(
            "--search is for the simulator: some of its faults would send a real GPU into freed memory"
                .into(),
        );
    }
    let is_chosen =
        |fault: &&&str| options.fault.is_empty() || options.fault.iter().any(|part| fault.contains(part));
    let mut holds = true;
    for (title, schedule) in [("always", ""), ("30%", " percent=30")] {
        let measure = |fault: &&str| -> io::Result<Outcome> {
            let fault = format!("{fault}{schedule}");
            let outcome = measure(options, &fault)?;
            let details = if outcome.is_c_always_right() { "" } else { &outcome.finding };
            print!("{outcome} {fault}\n{details}");
            Ok(outcome)
        };
        let outcomes: Vec<_> = FOR_THE_SEARCH
            .par_iter()
            .with_max_len(1)
            .filter(is_chosen)
            .map(measure)
            .collect::<Result<_, _>>()?;
        let found: Vec<_> = outcomes.iter().filter(|outcome| outcome.seconds_to_find.is_some()).collect();
        let unsound = found.iter().filter(|outcome| !outcome.is_c_sound()).count();
        println!(
            "SEARCHES {title} faults={} found={} c_always_right={} c_unsound={unsound} find_s={} shrink_s={} steps={}",
            outcomes.len(),
            found.len(),
            found.iter().filter(|outcome| outcome.is_c_always_right()).count(),
            median_and_most(found.iter().filter_map(|outcome| outcome.seconds_to_find)),
            median_and_most(found.iter().map(|outcome| outcome.seconds_to_shrink)),
            median_and_most(found.iter().filter_map(|outcome| Some(outcome.steps? as f64))),
        );
        let must_find_all = schedule.is_empty();
        holds &= !outcomes.is_empty() && unsound == 0 && (found.len() == outcomes.len() || !must_find_all);
    }
    Ok(holds)
}

fn median_and_most(values: impl Iterator<Item = f64>) -> String {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.last().map_or("none".into(), |most| format!("{:.1}/{most:.1}", values[values.len() / 2]))
}

fn measure(options: &Options, fault: &str) -> io::Result<Outcome> {
    let folder = tempfile::tempdir()?;
    let library = options.dist.join("fault/libcuda.so.1");
    let under_fault = |program: &Path, fault: &str| {
        let mut command = Command::new(program);
        command.env("CUPROBE_FAULT", fault).env("CUPROBE_FAULT_LIBCUDA", &options.libcuda);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    };
    let mut search = under_fault(&options.dist.join("call_sequence"), fault);
    search
        .args(["--search", "600", "--fail-fast", "--libcuda"])
        .arg(&library)
        .arg("--save")
        .arg(folder.path());

    let (mut outcome, mut source) = (Outcome::default(), None);
    let start = Instant::now();
    let mut child = search.spawn()?;
    for line in child.stdout.take().into_iter().flat_map(|output| BufReader::new(output).lines()) {
        let (line, seconds) = (line?, start.elapsed().as_secs_f64());
        if line.starts_with("SHRUNK ") || line.starts_with(' ') {
            outcome.finding += &format!("    {line}\n");
        }
        match line.split_once(' ') {
            Some(("FOUND", _)) => outcome.seconds_to_find = Some(seconds),
            Some(("SHRUNK", fields)) => {
                outcome.seconds_to_shrink = seconds - outcome.seconds_to_find.unwrap_or(0.0);
                outcome.steps = field(fields, "steps").and_then(|count| count.parse().ok());
            }
            Some(("SAVED", path)) if path.ends_with(".c") => source = Some(path.to_string()),
            _ => {}
        }
    }
    child.wait()?;

    let program = folder.path().join("a.out");
    if let Some(source) = source
        && Command::new("cc").arg(source).args(["-ldl", "-o"]).arg(&program).status()?.success()
    {
        outcome.has_c_program = true;
        for _ in 0..C_RUNS {
            let exit_under = |fault| {
                under_fault(&program, fault).arg(&library).output().map(|output| output.status.code())
            };
            outcome.c_failures_with_fault += usize::from(exit_under(fault)? == Some(1));
            outcome.c_failures_without += usize::from(exit_under("none")? != Some(0));
        }
    }
    Ok(outcome)
}

impl Outcome {
    fn is_c_sound(&self) -> bool {
        self.has_c_program && self.c_failures_without == 0
    }

    fn is_c_always_right(&self) -> bool {
        self.is_c_sound() && self.c_failures_with_fault == C_RUNS
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (Some(found), Some(steps)) = (self.seconds_to_find, self.steps) else {
            return out.write_str("NOT FOUND");
        };
        let mark = if self.is_c_sound() { "" } else { " UNSOUND" };
        write!(
            out,
            "found in {found:4.1} s, shrunk in {:4.1} s to {steps:2} steps; C fails {} of {C_RUNS}, and {} without{mark}:",
            self.seconds_to_shrink, self.c_failures_with_fault, self.c_failures_without
        )
    }
}

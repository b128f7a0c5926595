//! Runs every probe against every fault, prints the matrix, and fails unless every fault that changed something
//! was caught and rightly named.
//!
//! The fault driver itself reports whether a fault fired and changed anything. It cannot know that of a lost
//! wait, so each probe that meets one must catch it on some schedule.
//!
//! A case of `api_sweep` gets its aimed fault from its name: the call does nothing.

mod cell;
mod common_calls;
mod options;
mod plan;
mod search;
mod search_faults;

use cell::{Cell, LEGEND, Mark, Outcome, VENDOR_LIBRARIES};
use options::Options;
use probe_core::contract::NEEDS_REAL_GPU;
use rayon::prelude::*;
use std::error::Error;
use std::process::{Command, ExitCode};

struct Probe {
    name: String,
    is_port: bool,
    /// Empty for a port.
    cases: Vec<String>,
}

type Results = [(Cell, Outcome)];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut options: Options = argh::from_env();
    options.dist =
        options.dist.canonicalize().map_err(|error| format!("{}: {error}", options.dist.display()))?;
    rayon::ThreadPoolBuilder::new().num_threads(options.jobs).build_global()?;
    if options.search {
        return Ok(if search::run(&options)? { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let probes = find_probes(&options)?;
    let aimed = read(&options, "fault/aimed.txt")?.leak();
    let run = |cell: Cell| cell.run(&options).map(|outcome| (cell, outcome));
    let mut results: Vec<_> =
        cells(&probes, aimed).into_par_iter().with_max_len(1).map(run).collect::<Result<_, _>>()?;
    // A case may have skipped because the runs beside it changed the free memory.
    for (cell, outcome) in results.iter_mut().filter(|(cell, _)| cell.is_aimed) {
        if outcome.output.contains("SKIP")
            && !outcome.mark.is_catch()
            && !is_not_run_here(cell, &outcome.output)
        {
            *outcome = cell.run(&options)?;
        }
    }

    print_matrix(&probes, &results);
    let mut problems = gaps(&probes, &results);
    for (cell, Outcome { mark, output }) in results.iter().filter(|(_, outcome)| outcome.mark.is_defect()) {
        problems
            .push(format!("{mark:?}: {} under '{} {}'\n{output}", cell.command, cell.fault.0, cell.schedule));
    }
    for (group, is_port) in [("ports", true), ("others", false)] {
        let in_group =
            |cell: &Cell| probes.iter().any(|probe| probe.name == cell.probe() && probe.is_port == is_port);
        problems.extend(summarise(group, results.iter().filter(|(cell, _)| in_group(cell)).collect()));
    }
    if probes.iter().any(|probe| probe.name == "api_sweep") {
        // With some probes left out, the score is only a lower bound.
        problems.extend(common_calls::score(&results).filter(|_| options.probe.is_empty()));
    }
    for problem in &problems {
        println!("PROBLEM {problem}");
    }
    Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A list that `make dist` has written.
fn read(options: &Options, name: &str) -> Result<String, String> {
    let path = options.dist.join(name);
    std::fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))
}

/// The ports first.
fn find_probes(options: &Options) -> Result<Vec<Probe>, Box<dyn Error>> {
    let mut probes = Vec::new();
    for line in read(options, "probes.txt")?.lines() {
        let [name, kind, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        if options.probe.is_empty() || options.probe.iter().any(|chosen| chosen == name) {
            let list = Command::new(options.dist.join(name)).arg("--list").output()?;
            let cases = String::from_utf8(list.stdout)?.lines().map(String::from).collect();
            probes.push(Probe { name: name.into(), is_port: kind == "port", cases });
        }
    }
    probes.sort_by_key(|probe| !probe.is_port);
    if probes.len() < options.probe.len().max(1) {
        return Err(format!("probes are missing from {}", options.dist.display()).into());
    }
    Ok(probes)
}

/// `aimed` has what the probes' cases declare: a command, a fault and a verdict on each line.
fn cells(probes: &[Probe], aimed: &'static str) -> Vec<Cell> {
    let mut cells = Vec::new();
    for Probe { name, is_port, .. } in probes {
        let (schedules, flag) =
            if *is_port { (&plan::SCHEDULES[..], "") } else { (&plan::SCHEDULES[..2], "--fail-fast") };
        let command = format!("{name} {} {flag}", plan::brief_arguments(name));
        let cell = |fault, schedule| Cell { command: command.clone(), fault, schedule, is_aimed: false };
        // A kernel of NVIDIA's that loses half of its grid, or its memset, may wait without end.
        if name != VENDOR_LIBRARIES {
            for &fault in plan::DATA_FAULTS {
                for &schedule in schedules {
                    cells.push(cell(fault, schedule));
                }
            }
        }
        // The verdicts of these two name their libraries' calls, so they have aimed faults in place of these.
        if name != "runtime_start" && name != VENDOR_LIBRARIES {
            for &fault in plan::CALL_FAULTS {
                cells.push(cell(fault, ""));
            }
        }
        for line in aimed.lines().filter(|line| line.split(' ').next() == Some(name)) {
            let [command, fault, verdict] = line.split(" | ").collect::<Vec<_>>()[..] else { continue };
            cells.push(Cell {
                command: command.into(),
                fault: (fault, verdict),
                schedule: "",
                is_aimed: true,
            });
        }
    }
    cells
}

/// The marks of one fault in one probe, one for each schedule.
fn marks(results: &Results, probe: &Probe, fault: &str) -> Vec<Mark> {
    let matching = results
        .iter()
        .filter(|(cell, _)| !cell.is_aimed && cell.probe() == probe.name && cell.fault.0 == fault);
    matching.map(|(_, outcome)| outcome.mark).collect()
}

fn print_matrix(probes: &[Probe], results: &Results) {
    let numbered: Vec<_> =
        probes.iter().zip(1..).map(|(probe, number)| format!("{number} {}", probe.name)).collect();
    println!("{}\n{LEGEND}\nschedules: always, {}", numbered.join(", "), plan::SCHEDULES[1..].join(", "));
    let row = |title: &str, text: &dyn Fn(usize, &Probe) -> String| {
        let width = |probe: &Probe| if probe.is_port { 6 } else { 3 };
        let cells: String = probes
            .iter()
            .enumerate()
            .map(|(index, probe)| format!("{:1$}", text(index, probe), width(probe)))
            .collect();
        println!("{title:36}{}", cells.trim_end());
    };
    row("", &|index, _| (index + 1).to_string());
    for (fault, _) in plan::DATA_FAULTS.iter().chain(plan::CALL_FAULTS) {
        row(fault, &|_, probe| marks(results, probe, fault).into_iter().map(Mark::symbol).collect());
    }
    for (cell, outcome) in results.iter().filter(|(cell, _)| cell.is_aimed) {
        println!("{} {}: {}", outcome.mark.symbol(), cell.command, cell.fault.0);
    }
}

fn is_not_run_here(cell: &Cell, output: &str) -> bool {
    const ABSENT: [&str; 7] = [
        NEEDS_REAL_GPU,
        "does not advertise",
        "needs a second GPU",
        "needs a driver for CUDA",
        "the library has no symbol",
        "the library does not support",
        "was found; ",
    ];
    cell.lacked_a_gpu(output) || ABSENT.iter().any(|reason| output.contains(reason))
}

/// Faults that fired in a probe but were never caught there, cases with no aimed fault, and aimed faults
/// that were not caught.
fn gaps(probes: &[Probe], results: &Results) -> Vec<String> {
    let mut gaps = Vec::new();
    for probe in probes {
        for (fault, _) in plan::DATA_FAULTS.iter().chain(plan::CALL_FAULTS) {
            let marks = marks(results, probe, fault);
            if marks.contains(&Mark::NoEffect) && !marks.iter().any(|mark| mark.is_catch()) {
                gaps.push(format!("{} never caught {fault}", probe.name));
            }
        }
        let aimed = || results.iter().filter(|(cell, _)| cell.is_aimed && cell.probe() == probe.name);
        let unaimed = probe.cases.iter().filter(|case| !aimed().any(|(cell, _)| cell.case() == Some(case)));
        gaps.extend(unaimed.map(|case| format!("no fault is aimed at {} --case {case}", probe.name)));
        for (cell, Outcome { output, .. }) in aimed().filter(|(_, outcome)| !outcome.mark.is_catch()) {
            if is_not_run_here(cell, output) {
                println!("not run here: {}: {}", cell.command, cell.fault.0);
            } else {
                gaps.push(format!("{} did not catch {}\n{output}", cell.command, cell.fault.0));
            }
        }
    }
    gaps
}

/// Prints a group's totals. Gives a problem if too few of its stages were named.
fn summarise(group: &str, results: Vec<&(Cell, Outcome)>) -> Option<String> {
    let count = |mark| results.iter().filter(|(_, outcome)| outcome.mark == mark).count();
    let named = results
        .iter()
        .filter(|(cell, outcome)| cell.expects_wrong_data() && outcome.mark == Mark::Caught)
        .count();
    let wrong_data = named + count(Mark::StageUnknown);
    println!(
        "MATRIX {group} runs={} caught={} missed={} wrong={} no_verdict={} no_effect={} not_fired={} stage_named={named}/{wrong_data}",
        results.len(),
        count(Mark::Caught) + count(Mark::StageUnknown),
        count(Mark::Missed),
        count(Mark::WrongVerdict),
        count(Mark::Silent),
        count(Mark::NoEffect),
        count(Mark::NotFired),
    );
    (named * 10 < wrong_data * 9).then(|| format!("the {group} named fewer than 90% of the stages"))
}

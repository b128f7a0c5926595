//! `cuprobe run`: each probe in a fresh process, with the results saved as they come.

mod alarm;
mod alone;
mod choice;
mod gate;
mod junit;
mod notes;
mod options;
mod outage;
mod plan;
mod progress;
mod replay;
mod runner;
mod saved;
mod silence;
mod summary;
mod vanished;
mod visit;

use crate::cli::{console, interruption};
use crate::error::{Error, Exit, Result};
use crate::files::secrets;
use crate::machine::guest::Address;
use crate::report::{Report, Soak};
use crate::result::Status;
use crate::result::signature::BAD_USAGE;
use alarm::Alarm;
use gate::Gate;
pub use options::Options;
use plan::Plan;
use runner::Runner;
use saved::SavedFiles;
use std::{cell::OnceCell, ffi::OsString, path::Path, time::Instant};

/// For a command line that cannot be read, but may still name a JUnit file.
pub fn show_refusal_in(words: &[OsString], error: &Error) {
    let words: Vec<_> = words.iter().map_while(|word| word.to_str().filter(|word| *word != "--")).collect();
    for pair in words.windows(2).filter(|_| words[0] == "run") {
        let junit = if pair[0] == "--junit" { Some(pair[1]) } else { pair[1].strip_prefix("--junit=") };
        if let Some(junit) = junit.filter(|junit| !junit.starts_with("--")) {
            let _ = saved::show_refusal(Path::new(junit), error);
        }
    }
}

/// All that can refuse the run, before any file is changed.
fn prepare(options: &Options, command: &[OsString]) -> Result<(Option<Address>, Gate, Plan, SavedFiles)> {
    let address = options.address()?;
    let gate = Gate::new(options)?;
    let plan = Plan::new(options, command, &gate.files(), &[])?;
    let files = SavedFiles::claim(options, gate.destination())?;
    Ok((address, gate, plan, files))
}

pub fn main(options: &Options, command: &[OsString]) -> Result<Exit> {
    let (address, gate, plan, files) = prepare(options, command).inspect_err(|error| {
        if let Some(junit) = &options.junit {
            // The error itself is reported either way.
            let _ = saved::show_refusal(junit, error);
        }
    })?;
    let mut report = Report::new(options.label.clone(), options.ssh.clone(), options.via.clone());
    report.results = plan.results(plan.first_device());
    report.soak = plan.soak.map(|time| Soak { planned_seconds: time.as_secs(), ..Soak::default() });
    let plan_with_runtime = OnceCell::new();
    let mut run = Runner {
        plan: &plan,
        gate: &gate,
        address: address.as_ref(),
        alarm: Alarm::new(options, &gate, files.console()),
        report,
        files,
        start: Instant::now(),
        progress_logged: Instant::now(),
        last_to_end: None,
        reconnection: None,
        kinds_tried_alone: Default::default(),
        outages: Default::default(),
        silence: Default::default(),
    };
    // Before anything can go wrong, so that an older result never passes for this one.
    run.save()?;
    interruption::catch()?;

    let is_default = choice::is_a_default_run(options, command);
    let outcome = run.connect().and_then(|machine| {
        // Only the machine can say whether a layer has replaced its CUDA runtime.
        let replaced: Vec<_> =
            run.report.system.replaced_runtimes().map(|runtime| runtime.argument.as_str()).collect();
        if is_default && !replaced.is_empty() {
            let plan = Plan::new(options, command, &gate.files(), &replaced)?;
            run.report.results = plan.results(plan.first_device());
            run.plan = plan_with_runtime.get_or_init(|| plan);
        }
        // Only now does the plan have every runtime that an `omit` line may name.
        gate.warn_of_idle_lines(run.plan);
        run.all_rounds(machine)
    });
    let mut obstacle = outcome.err();
    let plan = run.plan;
    let mut notes = notes::about(plan, &run.report, is_default);
    if !matches!(obstacle, Some(Error::Interrupted)) || run.report.has_whole_soak_round() {
        match gate.finish(plan, &run.report) {
            Ok(note) => notes.extend(note),
            Err(error) => obstacle = Some(error),
        }
    }
    // Before the last line, which must agree with the exit code.
    let exit = conclude(&mut run, obstacle);
    if exit == Exit::Usage && !run.report.has_tested_something() {
        run.files.restore_earlier_json();
    }
    let mut summary = summary::render(&run.report, gate.review(plan, &run.report).as_ref(), &notes, exit);
    if let Some(via) = &options.via {
        summary = secrets::with_via(&summary, via);
    }
    run.files.console()(&summary);
    Ok(match console::check() {
        Ok(()) => exit,
        Err(error) => conclude(&mut run, Some(error)),
    })
}

/// Ends the report, and saves it.
fn conclude(run: &mut Runner, obstacle: Option<Error>) -> Exit {
    let exit = end_report(run, obstacle);
    let Err(error) = run.files.save(&run.report) else { return exit };
    let exit = end_report(run, Some(error));
    // One file may have been saved with the earlier exit code, so save again.
    let _ = run.files.save(&run.report);
    exit
}

fn end_report(run: &mut Runner, obstacle: Option<Error>) -> Exit {
    run.review();
    let report = &mut run.report;
    // Ctrl-C is the usual end of a soak, which is then judged by the rounds that it has had.
    let early_exit = match &obstacle {
        Some(Error::Interrupted) if report.has_whole_soak_round() => None,
        other => other.as_ref().map(Error::exit),
    };
    let exit = exit_code(report, early_exit);
    report.stopped = obstacle.map(|error| error.to_string());
    report.running = None;
    report.exit = Some(exit as u8);
    exit
}

fn exit_code(report: &Report, early_exit: Option<Exit>) -> Exit {
    let any = |status| report.results.iter().any(|result| result.status() == status);
    let problems = || report.cases().flat_map(|(_, case)| case.outcomes.problems());
    let has_failed = match &report.expect {
        Some(expect) => !expect.unexpected.is_empty(),
        None => any(Status::Fail),
    };
    let has_untested = any(Status::Untested) || problems().any(|problem| problem.status == Status::Untested);
    if has_failed {
        Exit::Failure
    } else if problems().any(|problem| problem.signature.kind() == BAD_USAGE) {
        Exit::Usage
    } else if let Some(exit) = early_exit {
        exit
    } else if has_untested || !report.has_tested_something() {
        Exit::CannotTest
    } else {
        Exit::Success
    }
}

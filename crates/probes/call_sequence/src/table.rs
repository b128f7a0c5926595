//! The fixed cases, and their controls.

use crate::worker::{Worker, no_verdict};
use probe_core::contract::Head;
use probe_core::harness::print_line;
use probe_core::{Outcome, Report, Run, TestCase, Trials, Verdict, say};
use sequence::table::Case;
use sequence::{Plan, Script};
use std::cell::RefCell;
use std::time::Duration;

/// Made by the first case in each worker process.
pub type SharedWorker = RefCell<Option<Worker>>;

pub fn test_cases<'a>(cases: &'a [Case], worker: &'a SharedWorker) -> Vec<TestCase<'a>> {
    let test_case = |case: &'a Case| {
        let (fault, verdict) = case.fault;
        TestCase::new(&case.name, &case.claim, move |run| run_case(run, case, worker))
            .in_family(case.family())
            .catches(fault, verdict)
    };
    cases.iter().map(test_case).collect()
}

fn run_case(run: &Run, case: &Case, worker: &SharedWorker) -> Outcome {
    let mut slot = worker.borrow_mut();
    let worker = match &mut *slot {
        Some(worker) => worker,
        None => slot.insert(Worker::with_loaded_module(run)?),
    };
    let script = parse(&case.script);
    // The data comes from the case's own key, so a seed gives the same data when the case runs alone.
    let plan_of =
        |script: &Script| Plan::of(script, run.key().into()).expect("the table's scripts are valid");
    let plan = plan_of(&script);
    let time_lost = worker.run(run, &script, &plan)?;
    let is_ordering_case = case.control.is_some();
    if !is_ordering_case {
        return Ok(());
    }
    let mut run_again = |script: Script, change: &str| {
        let outcome = worker.run(run, &script, &plan_of(&script));
        if outcome.is_err() {
            say!("{} {change}", Head::Note);
        }
        outcome
    };
    let mut delay = longer_delay(&plan, time_lost);
    if delay.is_none() {
        // A call that is about as slow as the delay looks like one that waits, until there is no delay.
        let change = "this is a second run, with a delay of 1us, to time the calls";
        delay = longer_delay(&plan, run_again(script.with_shortest_delays(), change)?);
    }
    if let Some(time) = delay {
        let change =
            format!("the calls were slow, so this is another run, with a delay of {}ms", time.as_millis());
        run_again(script.with_delays_of(time), &change)?;
    }
    Ok(())
}

/// The delay for another run, if the calls took so long that the plan's delay may have ended by itself.
/// A broken wait would then have gone unnoticed.
fn longer_delay(plan: &Plan, time_lost: Duration) -> Option<Duration> {
    const LONGEST: Duration = Duration::from_millis(250);
    let delay = Duration::from_millis(8 * time_lost.as_millis().max(1) as u64).min(LONGEST);
    let is_needed = 2 * time_lost > plan.longest_wait;
    (is_needed && delay > plan.longest_wait).then_some(delay)
}

pub fn parse(text: &str) -> Script {
    text.parse().expect("the table's scripts parse")
}

/// Runs each ordering case that passed again, without its wait. These scripts race on purpose, so they get a
/// process of their own and no say in the verdict.
pub fn run_controls(trials: &Trials, report: &Report, cases: &[Case]) {
    const MOST_NAMES: usize = 6;
    let passed = cases.iter().filter(|case| report.passed_cases.contains(&case.name));
    let controls: Vec<_> =
        passed.filter_map(|case| Some((case.name.as_str(), case.control.as_deref()?))).collect();
    if controls.is_empty() {
        return;
    }
    let Some(trial) = trials.run(|run| race(run, &controls)) else {
        return print_line(&format!(
            "{} the controls were not run, since they need a process of their own",
            Head::Note
        ));
    };
    let answers = trial.note.unwrap_or_default();
    let mut calm = Vec::new();
    for ((name, _), answer) in controls.iter().zip(answers.chars()) {
        if answer == '0' {
            calm.push(*name);
        }
    }
    let mut line = format!("CONTROLS raced={} of={}", answers.len() - calm.len(), controls.len());
    if !calm.is_empty() {
        let more = if calm.len() > MOST_NAMES { ",..." } else { "" };
        line += &format!(" no_race={}{more}", calm[..calm.len().min(MOST_NAMES)].join(","));
    }
    print_line(&line);
    if trial.verdict != Verdict::Unsupported {
        print_line(&format!("{} the controls ended early, in {}", Head::Note, trial.verdict));
    }
}

/// Leaves a note with a 1 for each control that showed its race, and a 0 for each that did not.
fn race(run: &Run, controls: &[(&str, &str)]) -> Outcome {
    let mut worker = Worker::start(run)?;
    let mut answers = String::new();
    for (_, text) in controls {
        let plan_of = |script: &Script| {
            Plan::despite_races(script, run.key().into()).expect("a control is valid but for its race")
        };
        let script = parse(text);
        let plan = plan_of(&script);
        let mut has_raced = false;
        let time_lost = worker.try_out(run, &plan, &mut |_| has_raced = true)?;
        if !has_raced && let Some(time) = longer_delay(&plan, time_lost) {
            worker.try_out(run, &plan_of(&script.with_delays_of(time)), &mut |_| has_raced = true)?;
        }
        answers.push(if has_raced { '1' } else { '0' });
        run.leave_note(&answers);
    }
    no_verdict()
}

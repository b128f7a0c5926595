//! Claim: the driver gets every race-free sequence of calls right, whatever their order.
//!
//! With no arguments this runs a fixed table of scripts. It also runs the user's own, searches for one that
//! fails, shrinks it, and writes it as C. With `--libcudart`, all of that tests a CUDA runtime in place of the driver.
//! docs/scripts.md and docs/search.md are the manual.
//!
//! No other probe runs scripts, even where one could make the same calls. The model and its interpreter would take
//! each past its size limit, and their cases differ in one promise: they skip when their control shows no race.

mod answers;
mod attempt;
mod confirm;
mod finding;
mod needs;
mod options;
mod reduce;
mod revisit;
mod search;
mod shrinking;
mod table;
mod worker;

use call_sequence::{CALL_SEQUENCE, ptx};
use options::{Options, Task};
use probe_core::contract::Head;
use probe_core::harness::print_line;
use probe_core::{CommandLine, say};
use sequence::plan::Unchecked;
use sequence::{Api, Plan, Script};
use std::process::ExitCode;
use worker::Worker;

fn main() -> ExitCode {
    let cases = sequence::table::cases();
    let worker = table::SharedWorker::default();
    let mut test_cases = table::test_cases(&cases, &worker);
    // The cases must be known before the command line is read.
    if options::names_a_runtime() {
        test_cases.extend(answers::cases());
    }
    let mut command = match CommandLine::<Options>::read(CALL_SEQUENCE, &test_cases) {
        Ok(command) => command,
        Err(exit) => return exit,
    };
    if let Some(name) = &command.options.libcudart {
        command.test_runtime(name);
    }
    match Task::of(&command, &cases, test_cases.len()) {
        Err(message) => CALL_SEQUENCE.refuse(&message),
        Ok(Task::Table) => {
            command.run_cases(&test_cases, &|trials, report| table::run_controls(trials, report, &cases))
        }
        Ok(Task::Run(script)) => run_script(&command, &script),
        Ok(Task::Shrink(script)) => reduce::shrink_script(&command, &script),
        Ok(Task::Search(time)) => search::search(&command, time),
        Ok(Task::EmitScript(script)) => print(&script.to_string()),
        Ok(Task::EmitC(script)) => print(&c_program(&script, &command)),
    }
}

fn run_script(command: &CommandLine<Options>, script: &Script) -> ExitCode {
    let experiment = |run: &probe_core::Run| {
        let mut worker = Worker::start(run)?;
        let plan = worker.plan(script);
        note_unchecked_lines(&plan);
        worker.run_or_say_why_not(run, script, &plan)
    };
    command.run_instead(&experiment, &|_, _| {})
}

fn note_unchecked_lines(plan: &Plan) {
    const MOST_NOTES: usize = 8;
    for (line, reason) in plan.unchecked_lines.iter().take(MOST_NOTES) {
        let reason = match reason {
            Unchecked::Overwritten => "its result is overwritten before anything looks at it",
            Unchecked::ChangesNothing => {
                "it writes what is there already; give it a new source or another target"
            }
            Unchecked::CancelsOut => "it undoes the bumps before it",
        };
        say!("{} nothing would show if the work of line {line} was lost, since {reason}", Head::Note);
    }
    if plan.unchecked_lines.len() > MOST_NOTES {
        say!("{} {} more such notes are left out", Head::Note, plan.unchecked_lines.len() - MOST_NOTES);
    }
}

fn c_program(script: &Script, command: &CommandLine<Options>) -> String {
    let api = match &command.options.libcudart {
        Some(name) => Api::Runtime(name),
        None => Api::Driver(command.flags.chosen_route),
    };
    sequence::c_program(script, &String::from_utf8_lossy(ptx()), api)
}

fn print(text: &str) -> ExitCode {
    for line in text.lines() {
        print_line(line);
    }
    ExitCode::SUCCESS
}

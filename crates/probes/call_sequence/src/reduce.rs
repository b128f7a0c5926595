//! From a failing script to a small one that fails in a fresh process.
//!
//! Starting a process costs as much as hundreds of small scripts, so proposals are first tried one after
//! another in one worker. There a proposal may fail only because of an earlier one, which wedged the driver
//! or set up the fault. So the result is confirmed in fresh processes. If it passes there, the shrinking is
//! done again the slow way, with a fresh process for each proposal.

use crate::attempt::{Attempts, Rounds, run_in_rounds};
use crate::confirm::confirm;
use crate::finding::Finding;
use crate::options::Options;
use crate::shrinking::{self, Steadiness};
use crate::worker::Worker;
use probe_core::contract::{Exit, Head};
use probe_core::suite::Rate;
use probe_core::{CommandLine, Run, say};
use sequence::{Features, Script};
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// A finding, and the features without which its original did not fail.
pub struct Reduction {
    pub finding: Finding,
    pub needed_features: Features,
}

/// `--shrink`
pub fn shrink_script(command: &CommandLine<Options>, script: &Script) -> ExitCode {
    let start = Instant::now();
    let first_failure = |run: &Run| {
        let rounds = run_in_rounds(run, Worker::start(run)?, script, Rounds::Many, &|round| {
            if round == 1 {
                run.leave_note(&(start.elapsed().as_millis() as u64).to_string());
            }
        })?;
        say!("{} the script passed {rounds} times, so there is nothing to shrink", Head::Note);
        Ok(())
    };
    command.run_instead(&first_failure, &|trials, report| {
        let start_up = report.note.as_ref().and_then(|note| note.parse().ok()).map(Duration::from_millis);
        if let Some(start_up) = start_up.filter(|_| report.verdict.exit() == Exit::Fail) {
            let attempts = Attempts::new(trials, command, &report.verdict, script, start_up);
            let reduction = reduce(&attempts, script, &mut std::iter::empty(), &|_| false);
            reduction.finding.show(command);
        }
    })
}

/// If `script` does not fail by itself, `histories` are tried: the same script behind more and more of the
/// programs that ran before it. A result that `is_known` is not confirmed again.
pub fn reduce(
    attempts: &Attempts,
    script: &Script,
    histories: &mut dyn Iterator<Item = Script>,
    is_known: &dyn Fn(&Script) -> bool,
) -> Reduction {
    let reduction = |finding, features: Features| Reduction {
        finding,
        needed_features: features.intersection(Features::of_script(script)),
    };
    let unconfirmed = |script: &Script| Finding::unconfirmed(script.clone(), attempts.original);

    let start = Instant::now();
    let mut suspects = [script.clone()].into_iter().chain(histories.take_while(|_| attempts.has_time()));
    let Some(base) = suspects.find_map(|suspect| attempts.reproduced(suspect)) else {
        let finding = Finding {
            rate: Rate { was_tried: attempts.results() > 0, ..Rate::default() },
            ..unconfirmed(script)
        };
        return reduction(finding, Features::of_script(script));
    };
    let time_to_confirm = 4 * start.elapsed();

    // Shrinking gets half of the time that is left, and confirming gets the rest.
    let deadline = Instant::now() + attempts.deadline.saturating_duration_since(Instant::now()) / 2;
    let quick = shrinking::in_shared_workers(attempts, &base.script, deadline);
    let (small, features) = (&quick.script, quick.needed_features);
    if is_known(small) {
        return reduction(unconfirmed(small), features);
    }
    attempts.allow(time_to_confirm);
    // A large script that is known to fail is worth more than a small one that is not.
    match confirm(attempts, small, quick.steadiness) {
        Some(finding) => reduction(finding, features),
        None if !attempts.has_time() => reduction(base, features),
        None => {
            let careful = shrinking::in_fresh_workers(attempts, &base.script);
            attempts.allow(time_to_confirm);
            let finding = confirm(attempts, careful.best(), Steadiness::Unknown);
            reduction(finding.unwrap_or(base), careful.needed_features())
        }
    }
}

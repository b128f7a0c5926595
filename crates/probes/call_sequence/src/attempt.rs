//! Running one script in a fresh process, to see whether it fails as another did.

use crate::finding::Finding;
use crate::options::Options;
use crate::worker::Worker;
use probe_core::contract::Exit;
use probe_core::{CommandLine, Outcome, Report, Run, Trials, Verdict, suite};
use sequence::{Plan, Script};
use std::cell::Cell;
use std::time::{Duration, Instant};

/// How often a script runs in one process, unless it fails first.
#[derive(Clone, Copy)]
pub enum Rounds {
    One,
    /// For 2 s, to catch a failure that comes only now and then. A slow script gets up to 8 s to reach 16
    /// rounds.
    Many,
}

impl Rounds {
    fn wants_more_after(self, rounds: usize, start: Instant) -> bool {
        const LEAST_TIME: Duration = Duration::from_secs(2);
        const TIME_FOR_A_SLOW_SCRIPT: Duration = Duration::from_secs(8);
        match self {
            Rounds::One => rounds == 0,
            Rounds::Many if rounds < 16 => start.elapsed() < TIME_FOR_A_SLOW_SCRIPT,
            Rounds::Many => start.elapsed() < LEAST_TIME,
        }
    }
}

/// The attempts at one failure, each of which runs a script.
pub struct Attempts<'a> {
    attempts: suite::Attempts<'a>,
    /// How many have run their script to a result.
    results: Cell<usize>,
}

impl<'a> std::ops::Deref for Attempts<'a> {
    type Target = suite::Attempts<'a>;

    fn deref(&self) -> &suite::Attempts<'a> {
        &self.attempts
    }
}

/// Gives the number of rounds that have passed.
pub fn run_in_rounds(
    run: &Run,
    mut worker: Worker,
    script: &Script,
    rounds: Rounds,
    before_round: &dyn Fn(usize),
) -> Outcome<usize> {
    let start = Instant::now();
    let mut round = 0;
    while rounds.wants_more_after(round, start) {
        round += 1;
        before_round(round);
        let plan = worker.plan(script);
        worker.run_or_say_why_not(run, script, &plan)?;
    }
    Ok(round)
}

impl<'a> Attempts<'a> {
    /// `script` has failed with `original`. `start_up` is how long a worker takes to get its context.
    pub fn new(
        trials: &'a Trials<'a>,
        command: &CommandLine<Options>,
        original: &'a Verdict,
        script: &Script,
        start_up: Duration,
    ) -> Attempts<'a> {
        let longest_wait = Plan::of(script, 0).map_or(Duration::ZERO, |plan| plan.longest_wait);
        let time = command.options.shrink_time();
        Attempts {
            attempts: suite::Attempts::new(trials, original, time, start_up + longest_wait),
            results: Cell::new(0),
        }
    }

    pub fn start_worker(&self, run: &Run) -> Outcome<Worker> {
        Ok(Worker::start(run)?.until(self.cut_off()))
    }

    pub fn results(&self) -> usize {
        self.results.get()
    }

    /// Gives the report and the round if the script fails as the original did.
    pub fn failure_of(&self, script: &Script, rounds: Rounds) -> Option<(Report, usize)> {
        let start = Instant::now();
        let mut rounds_so_far = 0;
        // A failure of another kind may end a worker early. A new worker then goes on with the rounds.
        while rounds.wants_more_after(rounds_so_far, start) {
            let (report, round) = self.last_round_of(script, rounds)?;
            if self.is_like_the_original(&report.verdict) {
                return Some((report, round));
            }
            if report.verdict.exit() != Exit::Fail {
                break;
            }
            rounds_so_far += round;
        }
        None
    }

    /// Runs the rounds in one fresh worker. Gives its report, whatever the verdict, and the round that it
    /// reached. `None` if the script did not start, was skipped or was interrupted.
    pub fn last_round_of(&self, script: &Script, rounds: Rounds) -> Option<(Report, usize)> {
        let report = self.in_fresh_worker(&|run| {
            let worker = self.start_worker(run)?;
            run_in_rounds(run, worker, script, rounds, &|round| run.leave_note(&round.to_string())).map(drop)
        })?;
        let round = report.note.as_ref()?.parse().ok()?;
        let has_ended = !self.is_interrupted() && report.verdict != Verdict::Unsupported;
        // A worker that was given up in a later round has still run the script.
        self.results.set(self.results.get() + usize::from(has_ended || round > 1));
        has_ended.then_some((report, round))
    }

    /// The script once it has failed in a fresh process, repeated if it took several rounds to fail.
    pub fn reproduced(&self, script: Script) -> Option<Finding> {
        let (report, rounds) = self.failure_of(&script, Rounds::Many)?;
        let script = if rounds == 1 { script } else { script.repeated(rounds).pop()? };
        Some(Finding::failed_once(script, report))
    }
}

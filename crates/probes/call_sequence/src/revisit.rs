//! The small share of a search that goes to what it has set aside, since one bug may hide another there.
//!
//! These programs get workers of their own, so that a known failure cannot spoil the search's other programs.

use crate::finding::Finding;
use crate::worker::{Worker, no_verdict};
use probe_core::contract::Exit;
use probe_core::contract::sameness::is_same_beside_a_known_fault;
use probe_core::{Outcome, Run, Stop, Trials, Verdict};
use sequence::{Features, Script, SetAside, generate};
use std::time::{Duration, Instant};

/// One part in this many of the search's time.
const SHARE: u32 = 10;
const LONGEST_TURN: Duration = Duration::from_secs(2);
/// The search's other programs are numbered from 0.
const FIRST_NUMBER: u64 = 1 << 40;
/// Programs are as long as those of a young search, so that the known failure seldom comes first.
const AGES: u64 = 150;

pub struct Revisits {
    seed: u64,
    turn: Duration,
    next_number: u64,
    pub programs: u64,
    pub time_spent: Duration,
}

fn is_known(verdict: &Verdict, findings: &[Finding]) -> bool {
    findings.iter().any(|finding| is_same_beside_a_known_fault(&finding.verdict, verdict))
}

impl Revisits {
    pub fn new(seed: u64, time_for_the_search: Duration) -> Revisits {
        let turn = (time_for_the_search / (2 * SHARE)).min(LONGEST_TURN);
        Revisits { seed, turn, next_number: FIRST_NUMBER, programs: 0, time_spent: Duration::ZERO }
    }

    pub fn is_due(&self, time_searched: Duration) -> bool {
        self.time_spent * SHARE <= time_searched
    }

    fn program(&self, number: u64) -> Script {
        generate(self.seed, number, &SetAside { kinds: Vec::new(), since: number - number % AGES })
    }

    /// Runs one worker. Gives the program and its verdict if it failed as no finding does.
    pub fn take_turn(
        &mut self,
        trials: &Trials,
        timeout: Duration,
        kinds: &[Features],
        findings: &[Finding],
    ) -> Option<(Script, Verdict)> {
        let report = trials.run_with_timeout(timeout, &|run| self.run_programs(run, kinds, findings))?;
        let note = report.note?;
        let (count, number) = note.split_once(' ')?;
        let number = number.parse().ok()?;
        self.programs += count.parse::<u64>().ok()?;
        self.next_number = number + 1;
        let is_new = report.verdict.exit() == Exit::Fail && !is_known(&report.verdict, findings);
        (is_new && !trials.is_interrupted()).then(|| (self.program(number), report.verdict))
    }

    /// Leaves a note with the count of programs, and the number of the latest.
    fn run_programs(&self, run: &Run, kinds: &[Features], findings: &[Finding]) -> Outcome {
        let mut worker = Worker::start(run)?;
        let end = Instant::now() + self.turn;
        let mut count = 0;
        for number in (self.next_number..).take_while(|_| Instant::now() < end) {
            let script = self.program(number);
            let features = Features::of_script(&script);
            if !kinds.iter().any(|&kind| features.includes(kind)) {
                continue;
            }
            let plan = worker.plan(&script);
            if worker.reason_to_skip(run, &plan)?.is_some() {
                continue;
            }
            count += 1;
            run.leave_note(&format!("{count} {number}"));
            let mut wrong_data = None;
            match worker.try_out(run, &plan, &mut |verdict| wrong_data = Some(verdict)) {
                Err(Stop::Driver { error, .. }) if run.limit_behind(error).is_some() => break,
                outcome => outcome?,
            };
            if let Some(verdict) = wrong_data.filter(|verdict| !is_known(verdict, findings)) {
                return Err(run.fail(verdict));
            }
        }
        no_verdict()
    }
}

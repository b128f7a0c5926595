//! Tries the first failure of each kind alone. One that then passes is the victim of an earlier case.

use super::replay;
use super::runner::Runner;
use crate::cli::select::flag_for_each;
use crate::cli::text::shorten;
use crate::error::Result;
use crate::judge::{CaseJudgement, Judgement};
use crate::machine::process::Ending;
use crate::machine::program::has_flag;
use crate::machine::{Invocation, Machine};
use crate::report::NOTE_ON_ALONE;
use crate::result::{Kind, Status};
use probe_core::contract::Failure;
use std::ffi::OsString;
use std::time::{Duration, Instant};

/// After this long, the earlier cases that are still under suspicion are named together.
const TIME_TO_NARROW: Duration = Duration::from_secs(20);

/// The tries of one failure.
struct Inquiry<'a> {
    machine: &'a mut Machine,
    /// Gives the probe's command line with these flags for its cases.
    invocation: &'a dyn Fn(Vec<OsString>) -> Invocation,
    seed: Option<String>,
    failure: CaseJudgement,
    /// A try after which no other may start.
    breakdown: Option<Judgement>,
}

impl Inquiry<'_> {
    fn call_after(&self, earlier: &[String]) -> Invocation {
        let mut call = (self.invocation)(flag_for_each("--case", earlier.iter().chain([&self.failure.name])));
        if let Some(seed) = self.seed.as_ref().filter(|_| !has_flag(&call.args, "--seed")) {
            call.args.extend(["--seed".into(), seed.into()]);
        }
        call
    }

    /// What becomes of the case in a fresh process, behind just these. `None` unless it passes, or fails as before.
    fn status_after(&mut self, earlier: &[String]) -> Result<Option<Status>> {
        if self.breakdown.is_some() {
            return Ok(None);
        }
        let (transcript, ending) =
            self.machine.run_until_interrupted(&self.call_after(earlier), &mut |_, _| {})?;
        let judgement = transcript.judge(ending, true, &[]);
        if judgement.must_be_the_last() {
            self.breakdown = Some(judgement);
            return Ok(None);
        }
        let has_passed = |case: &CaseJudgement| case.name == self.failure.name && case.status == Status::Pass;
        if judgement.cases.iter().any(|case| case.is_same_problem(&self.failure)) {
            return Ok(Some(Status::Fail));
        }
        Ok(judgement.cases.iter().any(has_passed).then_some(Status::Pass))
    }

    /// Halves the earlier cases while one half is enough for the failure. Gives `None` if all together are not.
    fn needed_of<'c>(&mut self, mut suspects: &'c [String]) -> Result<Option<&'c [String]>> {
        let start = Instant::now();
        if self.status_after(suspects)? != Some(Status::Fail) {
            return Ok(None);
        }
        while suspects.len() > 1 && start.elapsed() < TIME_TO_NARROW {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            if self.status_after(second)? == Some(Status::Fail) {
                suspects = second;
            } else if self.status_after(first)? == Some(Status::Fail) {
                suspects = first;
            } else {
                break;
            }
        }
        Ok(Some(suspects))
    }

    /// Gives the earlier cases that the failure is now known to need, and adds to its diagnosis what was found.
    fn run<'c>(&mut self, earlier: &'c [String]) -> Result<Option<&'c [String]>> {
        match self.status_after(&[])? {
            Some(Status::Pass) => {}
            Some(_) => return Ok(Some(&[])),
            None => return Ok(None),
        }
        let needed = self.needed_of(earlier)?;
        let finding = match needed {
            Some([only]) => format!("it fails after the case {only}"),
            Some(several) => {
                format!("it fails after these {} cases: {}", several.len(), shorten(&several.join(" "), 150))
            }
            None if self.breakdown.is_some() => "it may need an earlier case".into(),
            None => "a second run of the same cases did not repeat the failure".into(),
        };
        self.failure.diagnosis.push(format!("{NOTE_ON_ALONE} {} passes; {finding}", self.failure.name));
        Ok(needed)
    }
}

impl Judgement {
    /// Whether nothing more should be started on its machine for now.
    pub(super) fn must_be_the_last(&self) -> bool {
        self.is_disconnected() || self.ending == Ending::Interrupted || self.facts.unkillable
    }
}

impl Runner<'_> {
    /// Improves the diagnosis and the replay of each such failure. The tries change no result.
    pub(super) fn try_new_failures_alone(
        &mut self,
        machine: &mut Machine,
        probe: &str,
        invocation: &dyn Fn(Vec<OsString>) -> Invocation,
        judgement: &mut Judgement,
    ) -> Result<()> {
        for index in 0..judgement.cases.len() {
            if judgement.cases[index].status != Status::Fail {
                continue;
            }
            let failure = judgement.cases[index].clone();
            let Some(earlier) = replay::cases_before(judgement, &failure.name) else { continue };
            let as_reported =
                Failure { worker: None, case: failure.name.clone(), verdict: failure.signature.clone() };
            let is_new = !self.gate.expects(probe, false, &as_reported)
                && self.kinds_tried_alone.insert(Kind::of(&failure.signature));
            if !is_new || earlier.is_empty() || judgement.must_be_the_last() {
                continue;
            }
            let seed = judgement.facts.seed.clone();
            let mut inquiry = Inquiry { machine, invocation, seed, failure, breakdown: None };
            if let Some(needed) = inquiry.run(&earlier)?.filter(|needed| needed.len() < replay::MOST_CASES) {
                inquiry.failure.replay =
                    replay::command(&inquiry.call_after(needed), judgement, self.address);
            }
            judgement.cases[index] = inquiry.failure;
            if let Some(breakdown) = inquiry.breakdown {
                judgement.ending = breakdown.ending;
                judgement.facts.unkillable |= breakdown.facts.unkillable;
            }
        }
        Ok(())
    }
}

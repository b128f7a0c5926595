//! Running scripts in a worker process, and reporting how they fail.

use crate::needs::ask;
use call_sequence::{BackEnd, ByDriver, ByRuntime, Execution, Gpu, Halt};
use probe_core::contract::Head;
use probe_core::lab::explain_refusal;
use probe_core::{Outcome, Run, Stage, Stop, Verdict, say};
use sequence::diagnosis::Mismatch;
use sequence::plan::{ActionKind, Need};
use sequence::{Plan, Random, Script};
use std::time::{Duration, Instant};

pub struct Worker {
    gpu: Gpu,
    /// Gives each plan a seed of its own.
    seeds: Random,
    /// What has been asked of the device, with the reason for a skip if it lacks that.
    answers: Vec<(Need, Option<String>)>,
}

/// A message for the user, if one of the plan's own waits is so long that it could be taken for a hang.
pub fn timeout_too_short(plan: &Plan, timeout: Duration) -> Option<String> {
    let milliseconds = plan.longest_wait.as_millis() as u64;
    (2 * plan.longest_wait > timeout).then(|| {
        format!(
            "line {}: the delays up to here make one wait last up to {milliseconds} ms, so --timeout must be at \
             least twice that",
            plan.line_of_longest_wait
        )
    })
}

/// Ends a worker whose only result is its note. It has checked nothing, so it must not count as a pass.
pub fn no_verdict() -> Outcome {
    Err(Stop::Skip("this worker checks nothing".into()))
}

impl Worker {
    pub fn start(run: &Run) -> Outcome<Worker> {
        run.load_first_program()?;
        Worker::with_loaded_module(run)
    }

    pub fn with_loaded_module(run: &Run) -> Outcome<Worker> {
        let back_end: Box<dyn BackEnd> = match run.runtime() {
            Some(runtime) => Box::new(ByRuntime::new(runtime, run.device()).map_err(explain_refusal)?),
            None => Box::new(ByDriver::new(
                run.driver(),
                run.device(),
                run.primary_context(),
                run.take_module(),
                run.flags().route,
            )?),
        };
        let gpu = Gpu::new(run.driver(), back_end, run.flags().timeout);
        Ok(Worker { gpu, seeds: Random::new(run.flags().seed, 0), answers: Vec::new() })
    }

    /// A script that is still running at the deadline is given up, and counts as skipped.
    pub fn until(mut self, deadline: Instant) -> Worker {
        self.gpu.deadline = Some(deadline);
        self
    }

    /// Plans the script with data that no earlier plan has had. The script must be valid.
    pub fn plan(&mut self, script: &Script) -> Plan {
        Plan::of(script, self.seeds.word()).expect("the script has been checked")
    }

    /// Why the plan cannot run on this device, if it cannot.
    pub fn reason_to_skip(&mut self, run: &Run, plan: &Plan) -> Outcome<Option<String>> {
        for &need in &plan.needs {
            if !self.answers.iter().any(|(known, _)| *known == need) {
                self.answers.push((need, ask(run, need)?));
            }
        }
        let lack = self
            .answers
            .iter()
            .filter(|(need, _)| plan.needs.contains(need))
            .find_map(|(_, reason)| reason.clone());
        Ok(lack.or_else(|| timeout_too_short(plan, run.flags().timeout)))
    }

    /// Runs the plan of a script, or skips it, or reports its failure. Gives [`Execution::time_lost`].
    pub fn run(&mut self, run: &Run, script: &Script, plan: &Plan) -> Outcome<Duration> {
        if let Some(reason) = self.reason_to_skip(run, plan)? {
            return Err(Stop::Skip(reason));
        }
        let mut execution = Execution::new(&mut self.gpu, plan);
        let Err(halt) = execution.run() else {
            run.pass_by_own_model();
            return Ok(execution.time_lost());
        };
        if let Halt::Driver(error) = halt
            && let Some(reason) = run.limit_behind(error)
        {
            execution.abandon()?;
            return Err(Stop::Skip(reason));
        }
        let action = execution.latest_action();
        let line = plan.actions[action].line;
        let step = if line == 0 {
            "(the set-up)".into()
        } else if line > script.steps.len() {
            "(the checks at the end)".into()
        } else {
            script.steps[line - 1].to_string()
        };
        say!("{} line={line} {step}", Head::FailedStep);
        let got = wrong_data_of(run, halt)?;
        let mismatch = find_mismatch(plan, action, &got);
        Err(run.fail_by_own_model(mismatch.pattern, || {
            let stage = execution.stage_of(&mismatch);
            say!("{} {}", Head::Diag, mismatch.describe(stage));
            if stage == Stage::Ordering && let Some(line) = plan.early_upload {
                say!(
                    "{} line {line} is a small async upload whose source is written in another stream; NVIDIA's own \
                     driver sends the old bytes if only the null stream's rule orders the two",
                    Head::Hint
                );
            }
            stage
        }))
    }

    /// Like [`Worker::run`], but prints the reason for a skip. Outside the table there is no CASE line to
    /// show it.
    pub fn run_or_say_why_not(&mut self, run: &Run, script: &Script, plan: &Plan) -> Outcome {
        let outcome = self.run(run, script, plan);
        if let Err(Stop::Skip(reason)) = &outcome {
            say!("{} the script cannot run here: {reason}", Head::Note);
        }
        outcome.map(drop)
    }

    /// Runs a plan that the device can run. Wrong data is no failure here: it goes to `on_wrong_data`, and
    /// then the worker is made ready for the next plan. Gives [`Execution::time_lost`].
    pub fn try_out(
        &mut self,
        run: &Run,
        plan: &Plan,
        on_wrong_data: &mut dyn FnMut(Verdict),
    ) -> Outcome<Duration> {
        let mut execution = Execution::new(&mut self.gpu, plan);
        let Err(halt) = execution.run() else { return Ok(execution.time_lost()) };
        let time_lost = execution.time_lost();
        let got = wrong_data_of(run, halt)?;
        let mismatch = find_mismatch(plan, execution.latest_action(), &got);
        on_wrong_data(Verdict::WrongData { stage: execution.stage_of(&mismatch), pattern: mismatch.pattern });
        execution.abandon()?;
        Ok(time_lost)
    }
}

/// The bytes that a failed check read. Any other halt becomes an error, which ends the worker.
fn wrong_data_of(run: &Run, halt: Halt) -> Outcome<Vec<u8>> {
    match halt {
        Halt::WrongData(got) => Ok(got),
        Halt::Driver(error) => Err(error.into()),
        Halt::OutOfTime => Err(Stop::Skip("the time for shrinking is up".into())),
        Halt::EndlessQuery(call) => Err(run.fail_endless_query(call)),
    }
}

fn find_mismatch<'a>(plan: &'a Plan, action: usize, got: &'a [u8]) -> Mismatch<'a> {
    let ActionKind::Check(check) = &plan.actions[action].kind else {
        unreachable!("only a check finds wrong data")
    };
    Mismatch::find(plan, action, check, got)
}

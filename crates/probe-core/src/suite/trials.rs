//! Experiments that run after the probe's own, each in a fresh process.

use super::cold_start::{ColdExperiment, run_cold};
use super::set_up::{Role, start_only, with_device};
use crate::check::data;
use crate::contract::Verdict;
use crate::harness::{Hook, Report, Supervisor, Work, noted_position};
use crate::lab::run::Run;
use crate::lab::session::Plan;
use crate::lab::stop::Outcome;
use std::cell::{Cell, OnceCell};
use std::panic::Location;
use std::time::Duration;

/// Lets the parent try something more once the probe's own workers have exited; see
/// [`Probe::then`](crate::Probe::then).
pub struct Trials<'a> {
    supervisor: &'a Supervisor,
    plan: Plan,
    count: Cell<u64>,
    /// Whether to wait for a driver that no longer starts.
    is_patient: Cell<bool>,
    first_outage: OnceCell<Verdict>,
}

impl<'a> Trials<'a> {
    pub(super) fn new(supervisor: &'a Supervisor, plan: &Plan) -> Trials<'a> {
        Trials {
            supervisor,
            plan: Plan { cases: Vec::new(), ..plan.clone() },
            count: Cell::new(0),
            is_patient: Cell::new(false),
            first_outage: OnceCell::new(),
        }
    }

    /// Runs `experiment` in a fresh worker, and gives its verdict. A hang or a crash is a verdict like any
    /// other, and none changes the probe's own.
    ///
    /// The worker prints nothing but its `--trace`, and does not fail fast. It has a seed of its own,
    /// which follows from the run's, so that seeded data left by an earlier process cannot pass.
    ///
    /// Gives `None` under `--no-fork`, after a worker that could not be killed, and once interrupted.
    #[track_caller]
    pub fn run(&self, experiment: impl Fn(&Run) -> Outcome) -> Option<Report> {
        self.run_with_timeout(self.supervisor.flags.timeout, &experiment)
    }

    /// [`Trials::run`], with this timeout in place of `--timeout`.
    #[track_caller]
    pub fn run_with_timeout(
        &self,
        timeout: Duration,
        experiment: &dyn Fn(&Run) -> Outcome,
    ) -> Option<Report> {
        self.run_in_worker(timeout, None, experiment)
    }

    /// [`Trials::run`] for a trial whose verdict will be [adopted](Trials::adopt), so that `--on-failure`
    /// applies to it.
    #[track_caller]
    pub fn run_to_adopt(&self, experiment: &dyn Fn(&Run) -> Outcome) -> Option<Report> {
        let flags = &self.supervisor.flags;
        self.run_in_worker(flags.timeout, flags.hook.clone(), experiment)
    }

    #[track_caller]
    fn run_in_worker(
        &self,
        timeout: Duration,
        hook: Option<Hook>,
        experiment: &dyn Fn(&Run) -> Outcome,
    ) -> Option<Report> {
        let place = Location::caller();
        self.run_work(timeout, hook, &|flags| {
            _ = with_device(&self.plan, flags, Role::LaterWorker, |run| {
                run.run_experiment(place, experiment)
            });
        })
    }

    /// [`Trials::run_with_timeout`] for an experiment that starts CUDA itself.
    pub fn run_cold(&self, timeout: Duration, experiment: ColdExperiment) -> Option<Report> {
        self.run_work(timeout, None, &|flags| run_cold(&self.plan, flags, Role::LaterWorker, experiment))
    }

    /// That of `--timeout`.
    pub fn timeout(&self) -> Duration {
        self.supervisor.flags.timeout
    }

    /// What the latest worker gave to [`ColdStart::leave_position`](super::ColdStart::leave_position).
    pub fn position(&self) -> u64 {
        noted_position()
    }

    /// Puts wrong data whose stage a trial has found in place of the probe's own.
    pub fn diagnose(&self, verdict: &Verdict) {
        self.supervisor.diagnose(verdict);
    }

    fn run_work(&self, timeout: Duration, hook: Option<Hook>, work: Work) -> Option<Report> {
        self.count.set(self.count.get() + 1);
        let mut flags = self.supervisor.flags.clone();
        flags.seed = data::seed_for(flags.seed, &format!("trial {}", self.count.get()));
        flags.timeout = timeout;
        flags.hook = hook;
        flags.fail_fast = false;
        flags.cases.clear();
        flags.extra_cases.clear();
        let trial = self.supervisor.trial(&flags, work)?;
        if let Some(outage) = trial.outage.filter(|_| self.is_patient.get()) {
            self.first_outage.get_or_init(|| outage);
            if self.supervisor.await_driver("the latest worker", &|flags| start_only(&self.plan, flags)) {
                return self.supervisor.trial(&flags, work).map(|again| again.report);
            }
            self.is_patient.set(false);
        }
        Some(trial.report)
    }

    /// From now on, a trial that finds the driver gone waits a while for it, and then starts again. A layer's
    /// server may restart after a failure.
    pub fn wait_out_outages(&self) {
        self.is_patient.set(true);
    }

    /// How the first trial failed that had to wait.
    pub fn first_outage(&self) -> Option<&Verdict> {
        self.first_outage.get()
    }

    /// Lets a trial's verdict count as the probe's own. As always, the first failure stands.
    pub fn adopt(&self, verdict: &Verdict) {
        self.supervisor.adopt(verdict);
    }

    /// Lets the parent print what it has when the user interrupts it. The first Ctrl-C then ends only the
    /// trial, and the probe dies of it where it would have given its verdict.
    pub fn defer_interruptions(&self) {
        self.supervisor.defer_interruptions();
    }

    /// Whether an interruption has been deferred. The verdict of the latest trial then means nothing.
    pub fn is_interrupted(&self) -> bool {
        self.supervisor.is_interrupted()
    }
}

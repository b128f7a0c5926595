//! The one loop of `run`: rounds, devices, probes and repeats.

use super::alarm::Alarm;
use super::gate::Gate;
use super::options::Devices;
use super::outage::Outages;
use super::plan::{Item, Plan};
use super::replay;
use super::saved::SavedFiles;
use super::silence::Silence;
use crate::cli::interruption;
use crate::error::{Error, Result};
use crate::judge::{Judgement, Transcript};
use crate::machine::Machine;
use crate::machine::guest::Address;
use crate::machine::process::Ending;
use crate::report::{ProbeResult, Report};
use crate::result::{Kind, Status};
use probe_core::contract::{Verdict, set_up};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const MOST_DEVICES: u32 = 64;
/// After a round in which nothing passed. Such rounds may be over at once, and would flood the output.
const PAUSE_WHEN_BROKEN: Duration = Duration::from_secs(1);
/// Once a soak's time is up, the running probe must still end. It gets this many more tries.
const MOST_TRIES_IN_OVERTIME: u32 = 3;
/// `--write-expect` runs a failing probe until it has had this many runs, or this much time. A failure that comes
/// and goes unseen in 40 runs turns about one later run in 100 red, at most.
const RUNS_TO_FIND_FLAKES: u32 = 40;
const TIME_TO_FIND_FLAKES: Duration = Duration::from_secs(30);
/// A slow probe gets this many all the same, unless it hangs.
const FEWEST_RUNS_TO_FIND_FLAKES: u32 = 3;

/// A soak's guest is back after a dropout.
pub struct Reconnected {
    pub has_rebooted: bool,
}

pub struct Runner<'a> {
    pub plan: &'a Plan,
    pub gate: &'a Gate,
    pub address: Option<&'a Address>,
    pub alarm: Alarm<'a>,
    pub report: Report,
    pub files: SavedFiles,
    pub start: Instant,
    /// When a soak last wrote its progress to the log, or else its start.
    pub progress_logged: Instant,
    /// Which of the results a reboot counts against: that of the last probe to end since the guest came up.
    pub last_to_end: Option<usize>,
    /// What came of waiting for the guest, if the latest run lost it.
    pub reconnection: Option<Result<Reconnected>>,
    pub kinds_tried_alone: BTreeSet<Kind>,
    pub outages: Outages,
    pub silence: Silence,
}

impl Runner<'_> {
    /// Brings the report's judgement and its time up to date.
    pub fn review(&mut self) {
        self.report.expect = self.gate.review(self.plan, &self.report).map(|review| review.for_the_report());
        if let Some(soak) = &mut self.report.soak {
            soak.seconds = self.start.elapsed().as_secs();
        }
    }

    pub fn save(&mut self) -> Result<()> {
        self.review();
        match self.files.save(&self.report) {
            Err(error) if self.plan.soak.is_some() => {
                self.files.warn_once(&format!("{error}; the soak goes on, and tries again"));
                Ok(())
            }
            saved => saved,
        }
    }

    pub fn connect(&mut self) -> Result<Machine> {
        if self.plan.items.is_empty() {
            let problem = "no probe lies beside cuprobe; copy them there, or name a program";
            return Err(Error::CannotTest(problem.into()));
        }
        let machine = Machine::connect(self.address, Duration::ZERO)?;
        self.report.system = machine.system();
        Ok(machine)
    }

    /// A soak has rounds until its time is up. Any other run has one.
    pub fn all_rounds(&mut self, mut machine: Machine) -> Result<()> {
        let mut earlier_passes = 0;
        self.first_round(&mut machine)?;
        while let Some(soak) = &mut self.report.soak {
            soak.rounds += 1;
            let is_worth_repeating = self.report.results.iter().any(|result| result.status().is_tested());
            if !is_worth_repeating {
                break;
            }
            let passes = self.report.passes();
            if passes == earlier_passes {
                interruption::pause(PAUSE_WHEN_BROKEN)?;
            }
            earlier_passes = passes;
            for index in 0..self.report.results.len() {
                if self.time_left().is_zero() {
                    return Ok(());
                }
                self.take_turn(&mut machine, index, false)?;
            }
        }
        Ok(())
    }

    pub(super) fn time_left(&self) -> Duration {
        self.plan.soak.unwrap_or_default().saturating_sub(self.start.elapsed())
    }

    /// It goes on even if a soak's time is up, so that a pass covers every probe.
    fn first_round(&mut self, machine: &mut Machine) -> Result<()> {
        // cuprobe does not load libcuda, so the probes count the devices. If none has, they are tried until one
        // is absent.
        for device in self.plan.first_device().. {
            let first = self.report.results.len() - self.plan.items.len();
            let mut may_be_absent = first > 0 && self.counted_devices().is_none();
            for index in first..self.report.results.len() {
                if !self.take_turn(machine, index, may_be_absent)? {
                    self.report.results.truncate(first);
                    return Ok(());
                }
                may_be_absent &= self.report.results[index].is_omitted();
            }
            if self.plan.devices != Some(Devices::All)
                || self.counted_devices().is_some_and(|count| device + 1 >= count)
            {
                break;
            }
            let reached = |result: &ProbeResult| result.gpu.is_some() || result.status() == Status::Pass;
            let may_go_on =
                self.counted_devices().is_some() || self.report.results[first..].iter().any(reached);
            if !may_go_on || device + 1 == MOST_DEVICES {
                return Err(Error::CannotTest(format!("no device after {device} was tried")));
            }
            self.report.results.extend(self.plan.results(device + 1));
        }
        Ok(())
    }

    fn counted_devices(&self) -> Option<u32> {
        self.report
            .results
            .iter()
            .filter_map(|result| result.other_gpus)
            .max()
            .map(|others| others.saturating_add(1))
    }

    /// Runs one probe on one device, `--repeat` times. With `may_be_absent`, a missing device is not recorded
    /// as a problem, and the result is false.
    fn take_turn(&mut self, machine: &mut Machine, index: usize, may_be_absent: bool) -> Result<bool> {
        let item = self.plan.item_of(index);
        let start_of_turn = Instant::now();
        let mut runs = 0;
        let mut tries_in_overtime = 0;
        while runs < self.plan.runs_of(item) || self.may_hide_a_flake(index, runs, start_of_turn) {
            let start = Instant::now();
            let progress = self.show_progress(index, runs + 1);
            let judgement = self.visit(machine, index, &progress)?;
            drop(progress);
            if judgement.ending == Ending::Interrupted {
                self.record_unexpected_failure(index, &judgement, start.elapsed());
                return Err(self.interruption_of(item));
            }
            let no_device = Verdict::NoDriver { reason: set_up::NO_DEVICE.into() };
            if may_be_absent
                && runs == 0
                && judgement.whole.signature == no_device
                && judgement.facts.other_gpus.is_none()
            {
                return Ok(false);
            }
            self.alarm.ring_for_the_rest(&judgement);
            // A soak does not count a run that lost its link and had no unexpected failure. It repeats it.
            let only_lost_the_link =
                matches!(judgement.ending, Ending::LinkLost(_)) && !self.alarm.has_rung();
            if !(only_lost_the_link && self.plan.soak.is_some()) {
                self.record(index, &judgement, start.elapsed());
                runs += 1;
            } else if self.time_left().is_zero() {
                tries_in_overtime += 1;
            }
            match judgement.ending {
                Ending::LinkLost(_) => {}
                Ending::GuestLost(_) => self.last_to_end = None,
                _ => self.last_to_end = Some(index),
            }
            self.go_on_after(item, &judgement)?;
            if tries_in_overtime > MOST_TRIES_IN_OVERTIME {
                return Err(Error::CannotTest(format!("{}: the connection keeps failing", item.name)));
            }
        }
        Ok(true)
    }

    /// Whether `--write-expect` needs another run to tell a failure that always comes from one that is flaky.
    fn may_hide_a_flake(&self, index: usize, runs: u32, start: Instant) -> bool {
        let result = &self.report.results[index];
        let mut failures = result.cases.iter().flat_map(|case| case.outcomes.problems());
        let has_time = start.elapsed() < TIME_TO_FIND_FLAKES
            || (runs < FEWEST_RUNS_TO_FIND_FLAKES
                && !failures.any(|failure| failure.signature.kind() == "hang"));
        self.gate.is_writing()
            && self.plan.soak.is_none()
            && result.outcomes.has(Status::Fail)
            && runs < RUNS_TO_FIND_FLAKES
            && has_time
    }

    /// A soak is judged by its earlier rounds, so it must not be stopped in a hang unnoticed.
    fn interruption_of(&self, item: &Item) -> Error {
        match self.silence.unusual().filter(|_| self.report.has_whole_soak_round()) {
            Some(silence) => Error::CannotTest(format!(
                "interrupted while {} seemed to hang: it had been silent for {} s, far longer than in any earlier run",
                item.name,
                silence.as_secs()
            )),
            None => Error::Interrupted,
        }
    }

    /// An interrupted run does not count, unless it had already failed unexpectedly.
    fn record_unexpected_failure(&mut self, index: usize, judgement: &Judgement, time: Duration) {
        if judgement.whole.status == Status::Fail {
            self.alarm.ring_for_the_rest(judgement);
            if self.alarm.has_rung() {
                self.record(index, judgement, time);
            }
        }
    }

    fn record(&mut self, index: usize, judgement: &Judgement, time: Duration) {
        let result = &mut self.report.results[index];
        result.seconds = ((result.seconds + time.as_secs_f64()) * 1e3).round() / 1e3;
        result.add(judgement);
    }

    /// Fails if the run must end here.
    fn go_on_after(&mut self, item: &Item, judgement: &Judgement) -> Result<()> {
        let stop = |why: &str| Err(Error::CannotTest(format!("{}: {why}", item.name)));
        if judgement.facts.unkillable {
            return stop("a process that cannot be killed holds the GPU; reboot before going on");
        }
        self.stop_if_failing_fast(item)?;
        match (self.reconnection.take().transpose()?, &judgement.ending) {
            (Some(Reconnected { has_rebooted: true }), _) => self.record_reboot(),
            (None, Ending::GuestLost(_)) => stop("the guest vanished"),
            (None, Ending::LinkLost(_)) => stop("the connection was lost"),
            _ => Ok(()),
        }
    }

    /// A driver can take its guest down just after a probe has ended, which at first looks like a lost link.
    fn record_reboot(&mut self) -> Result<()> {
        let Some(index) = self.last_to_end.take() else { return Ok(()) };
        let item = self.plan.item_of(index);
        let ending = Ending::GuestLost("it rebooted after this probe had ended".into());
        let mut judgement = Transcript::default().judge(ending, item.selection.program.is_ours, &[]);
        let device = self.report.results[index].device;
        let call = self.plan.invocation(item, item.selection.flags(), device);
        judgement.set_replays(|judgement, _| replay::command(&call, judgement, self.address));
        self.alarm.watch(&item.name, device);
        self.alarm.ring_for_the_rest(&judgement);
        self.record(index, &judgement, Duration::ZERO);
        self.stop_if_failing_fast(item)
    }

    fn stop_if_failing_fast(&self, item: &Item) -> Result<()> {
        if self.plan.ends_at_first_failure && self.alarm.has_rung() {
            return Err(Error::CannotTest(format!(
                "{}: this was the first failure (--fail-fast)",
                item.name
            )));
        }
        Ok(())
    }
}

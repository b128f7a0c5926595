//! The one loop of `run`: rounds, devices, probes and repeats.

use super::alarm::{Alarm, time_now};
use super::gate::Gate;
use super::options::Devices;
use super::plan::{Item, Plan};
use super::replay;
use super::saved::SavedFiles;
use crate::error::{Error, Result};
use crate::guest::Address;
use crate::judge::{Judgement, Transcript};
use crate::machine::Machine;
use crate::process::Ending;
use crate::report::{ProbeResult, Report, Running};
use crate::status::Status;
use crate::{console, interruption};
use probe_core::contract::{Verdict, set_up};
use std::time::{Duration, Instant};

const MOST_DEVICES: u32 = 64;
/// After a round in which nothing passed. Such rounds may be over at once, and would flood the output.
const PAUSE_WHEN_BROKEN: Duration = Duration::from_secs(1);

pub struct Runner<'a> {
    pub plan: &'a Plan,
    pub gate: &'a Gate,
    pub address: Option<&'a Address>,
    pub alarm: Alarm<'a>,
    pub report: Report,
    pub files: SavedFiles,
    pub start: Instant,
    /// Which of the results a reboot counts against: that of the last probe to end since the guest came up.
    pub last_to_end: Option<usize>,
}

impl Runner<'_> {
    /// Brings the report's judgement and its time up to date.
    pub fn review(&mut self) {
        self.report.expect = self.gate.review(&self.report).map(|review| review.for_the_report());
        if let Some(soak) = &mut self.report.soak {
            soak.seconds = self.start.elapsed().as_secs();
        }
    }

    pub fn save(&mut self) -> Result<()> {
        self.review();
        self.files.save(&self.report)
    }

    /// A soak has rounds until its time is up. Any other run has one.
    pub fn all_rounds(&mut self) -> Result<()> {
        if self.plan.items.is_empty() {
            let problem = "no probe lies beside cuprobe; copy them there, or name a program";
            return Err(Error::CannotTest(problem.into()));
        }
        let mut machine = Machine::connect(self.address, Duration::ZERO)?;
        self.report.system = machine.system();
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

    fn time_left(&self) -> Duration {
        self.plan.soak.unwrap_or_default().saturating_sub(self.start.elapsed())
    }

    /// It goes on even if a soak's time is up, so that a pass covers every probe.
    fn first_round(&mut self, machine: &mut Machine) -> Result<()> {
        let is_for_all = self.plan.devices == Some(Devices::All);
        // cuprobe does not load libcuda, so the probes find out where the devices end.
        for device in self.plan.first_device().. {
            let first = self.report.results.len() - self.plan.items.len();
            let mut may_be_absent = is_for_all && device > 0;
            for index in first..self.report.results.len() {
                if !self.take_turn(machine, index, may_be_absent)? {
                    self.report.results.truncate(first);
                    return Ok(());
                }
                may_be_absent &= self.report.results[index].is_omitted();
            }
            if !is_for_all {
                break;
            }
            let reached = |result: &ProbeResult| result.gpu.is_some() || result.status() == Status::Pass;
            let reached_it = self.report.results[first..].iter().any(reached);
            if !reached_it || device + 1 == MOST_DEVICES {
                return Err(Error::CannotTest(format!("no device after {device} was tried")));
            }
            self.report.results.extend(self.plan.results(device + 1));
        }
        Ok(())
    }

    /// Runs one probe on one device, `--repeat` times. With `may_be_absent`, a missing device is not recorded
    /// as a problem, and the result is false.
    fn take_turn(&mut self, machine: &mut Machine, index: usize, may_be_absent: bool) -> Result<bool> {
        let item = self.plan.item_of(index);
        let mut runs = 0;
        while runs < self.plan.runs_of(item) {
            let start = Instant::now();
            let judgement = self.run_once(machine, index, runs + 1)?;
            if judgement.ending == Ending::Interrupted {
                self.record_unexpected_failure(index, &judgement, start.elapsed());
                return Err(Error::Interrupted);
            }
            let no_device = Verdict::NoDriver { reason: set_up::NO_DEVICE.into() };
            if may_be_absent && runs == 0 && judgement.signature == no_device {
                return Ok(false);
            }
            self.alarm.ring_for_the_rest(&judgement);
            // A soak does not count a run that lost its link and had no unexpected failure. It repeats it.
            let only_lost_the_link =
                matches!(judgement.ending, Ending::LinkLost(_)) && !self.alarm.has_rung();
            if !(only_lost_the_link && self.plan.soak.is_some()) {
                self.record(index, &judgement, start.elapsed());
                runs += 1;
            }
            match judgement.ending {
                Ending::LinkLost(_) => {}
                Ending::GuestLost(_) => self.last_to_end = None,
                _ => self.last_to_end = Some(index),
            }
            self.go_on_after(machine, item, &judgement)?;
        }
        Ok(true)
    }

    fn run_once(&mut self, machine: &mut Machine, index: usize, number: u32) -> Result<Judgement> {
        let Plan { items, repeat, .. } = self.plan;
        let (item, device) = (self.plan.item_of(index), self.report.results[index].device);
        let place =
            format!("{} ({} of {}), device {device}", item.name, index % items.len() + 1, items.len());
        let progress = console::progress(&match &self.report.soak {
            Some(soak) => {
                format!("{place}, round {}, {} s left", soak.rounds + 1, self.time_left().as_secs())
            }
            None => format!("{place}, run {number} of {repeat}"),
        });
        self.report.running = Some(Running { probe: item.name.clone(), device });
        self.save()?;

        let mut call = self.plan.invocation(item, item.selection.flags(), device);
        call.pauses_on_failure = self.alarm.is_armed() && call.program.is_ours;
        self.alarm.watch(&item.name, device);
        machine.run_until_interrupted(&call, &mut |line| {
            if let Some(failure) = self.alarm.read(line) {
                progress.suspend(|| self.alarm.ring_at_once(&failure));
            }
        })
    }

    /// An interrupted run does not count, unless it had already failed unexpectedly.
    fn record_unexpected_failure(&mut self, index: usize, judgement: &Judgement, time: Duration) {
        if judgement.status == Status::Fail {
            self.alarm.ring_for_the_rest(judgement);
            if self.alarm.has_rung() {
                self.record(index, judgement, time);
            }
        }
    }

    fn record(&mut self, index: usize, judgement: &Judgement, time: Duration) {
        let (plan, item) = (self.plan, self.plan.item_of(index));
        let result = &mut self.report.results[index];
        let device = result.device;
        result.seconds = ((result.seconds + time.as_secs_f64()) * 1e3).round() / 1e3;
        result.add(judgement, |case| {
            let can_choose = item.selection.program.is_ours && !item.chooses_cases_by_hand();
            let flags = replay::flags_for_case(judgement, case).filter(|_| can_choose);
            let call = plan.invocation(item, flags.unwrap_or_else(|| item.selection.flags()), device);
            replay::command(&call, judgement, self.address)
        });
    }

    /// Fails if the run must end here. A soak waits for a guest that has dropped out.
    fn go_on_after(&mut self, machine: &mut Machine, item: &Item, judgement: &Judgement) -> Result<()> {
        let stop = |why: &str| Err(Error::CannotTest(format!("{}: {why}", item.name)));
        let time_left = self.time_left();
        if let Some(soak) = &mut self.report.soak
            && judgement.is_disconnected()
        {
            soak.dropouts += 1;
            self.files.console()(&format!("DROPOUT time={} {} {}", time_now(), item.name, judgement.ending));
        }
        if judgement.transcript.unkillable {
            return stop("a process that cannot be killed holds the GPU; reboot before going on");
        }
        self.stop_if_failing_fast(item)?;
        match judgement.ending {
            _ if !judgement.is_disconnected() => Ok(()),
            _ if !time_left.is_zero() => {
                self.report.running = None;
                self.save()?;
                let boot_before = machine.system().boot_id;
                *machine = match Machine::connect(self.address, time_left) {
                    // A plain interruption would let the earlier rounds pass the soak.
                    Err(Error::Interrupted) => return stop("interrupted, and the guest had not come back"),
                    other => other?,
                };
                match (boot_before, machine.system().boot_id) {
                    (Some(before), Some(now)) if before != now => self.record_reboot(),
                    _ => Ok(()),
                }
            }
            Ending::GuestLost(_) => stop("the guest vanished"),
            _ => stop("the connection was lost"),
        }
    }

    /// A driver can take its guest down just after a probe has ended, which at first looks like a lost link.
    fn record_reboot(&mut self) -> Result<()> {
        let Some(index) = self.last_to_end.take() else { return Ok(()) };
        let item = self.plan.item_of(index);
        let ending = Ending::GuestLost("it rebooted after this probe had ended".into());
        let judgement = Transcript::default().judge(ending, item.selection.program.is_ours);
        self.alarm.watch(&item.name, self.report.results[index].device);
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

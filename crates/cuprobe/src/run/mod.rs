//! `cuprobe run`: each probe in a fresh process, with the results saved as they come.

mod gate;
mod junit;
mod options;
mod plan;
mod replay;
mod saved;
mod summary;

use crate::error::{Error, Exit, Result};
use crate::judge::Judgement;
use crate::machine::Machine;
use crate::report::{ProbeResult, Report, Running};
use crate::seconds;
use crate::signature::BAD_USAGE;
use crate::ssh::Address;
use crate::status::Status;
use crate::{console, interruption};
use gate::Gate;
use options::Devices;
pub use options::Options;
use plan::{Item, Plan};
use probe_core::contract::{Verdict, set_up};
use saved::SavedFiles;
use std::{ffi::OsString, time::Instant};

const MOST_DEVICES: u32 = 64;

pub fn main(options: &Options, command: &[OsString]) -> Result<Exit> {
    let (ssh, folder) = (options.ssh.as_deref(), options.remote_dir.as_deref());
    let address = Address::new(ssh, folder, options.guest_timeout)?;
    let gate = Gate::new(options)?;
    let plan = Plan::new(options, seconds::timeout(options.timeout)?, command, &gate.files())?;
    gate.warn_of_idle_lines(&plan);
    let mut run = Run {
        report: Report::new(options.label.clone(), options.ssh.clone()),
        files: SavedFiles::claim(options, gate.destination())?,
        plan: &plan,
        gate: &gate,
        address: address.as_ref(),
    };
    run.report.results = plan.results(plan.first_device());
    // Before anything can go wrong, so that an older result never passes for this one.
    run.save()?;
    interruption::catch()?;

    let mut obstacle = run.all_devices().err();
    let mut notes = Vec::new();
    if !plan.absent.is_empty() {
        notes.push(format!("Not beside cuprobe: {}", plan.absent.join(" ")));
    }
    if !matches!(obstacle, Some(Error::Interrupted)) {
        match gate.finish(&plan, &run.report) {
            Ok(note) => notes.extend(note),
            Err(error) => obstacle = Some(error),
        }
    }
    // Before the last line, which must agree with the exit code.
    let exit = run.conclude(obstacle);
    let summary = summary::render(&run.report, gate.review(&run.report).as_ref(), &notes, exit);
    if run.files.take_standard_output {
        console::say_on_standard_error(&summary);
    } else {
        console::say(&summary);
    }
    Ok(match console::check() {
        Ok(()) => exit,
        Err(error) => run.conclude(Some(error)),
    })
}

fn exit_code(report: &Report, early_exit: Option<Exit>) -> Exit {
    let any = |status| report.results.iter().any(|result| result.status() == status);
    let problems = || report.cases().flat_map(|(_, case)| case.outcomes.problems());
    let has_failed = match &report.expect {
        Some(expect) => !expect.unexpected.is_empty(),
        None => any(Status::Fail),
    };
    // Against a file of expectations, a known failure or skip is an answer too.
    let has_answer =
        any(Status::Pass) || (report.expect.is_some() && (any(Status::Fail) || any(Status::Skip)));
    let has_untested = any(Status::Untested) || problems().any(|problem| problem.status == Status::Untested);
    if has_failed {
        Exit::Failure
    } else if problems().any(|problem| problem.signature.kind() == BAD_USAGE) {
        Exit::Usage
    } else if let Some(exit) = early_exit {
        exit
    } else if has_untested || !has_answer {
        Exit::CannotTest
    } else {
        Exit::Success
    }
}

struct Run<'a> {
    plan: &'a Plan,
    gate: &'a Gate,
    address: Option<&'a Address>,
    report: Report,
    files: SavedFiles,
}

impl Run<'_> {
    /// Ends the report, and saves it.
    fn conclude(&mut self, obstacle: Option<Error>) -> Exit {
        let exit = self.end_report(obstacle);
        let Err(error) = self.files.save(&self.report) else { return exit };
        let exit = self.end_report(Some(error));
        // A file that did get the earlier exit code gets this one.
        let _ = self.files.save(&self.report);
        exit
    }

    fn end_report(&mut self, obstacle: Option<Error>) -> Exit {
        self.judge();
        let exit = exit_code(&self.report, obstacle.as_ref().map(Error::exit));
        self.report.stopped = obstacle.map(|error| error.to_string());
        self.report.running = None;
        self.report.exit = Some(exit as u8);
        exit
    }

    fn judge(&mut self) {
        self.report.expect = self.gate.review(&self.report).map(|review| review.for_the_report());
    }

    fn save(&mut self) -> Result<()> {
        self.judge();
        self.files.save(&self.report)
    }

    fn all_devices(&mut self) -> Result<()> {
        if self.plan.items.is_empty() {
            let problem = "no probe lies beside cuprobe; copy them there, or name a program";
            return Err(Error::CannotTest(problem.into()));
        }
        let mut machine = Machine::connect(self.address)?;
        self.report.system = machine.system();
        let count = self.plan.items.len();
        // cuprobe does not load libcuda, so the probes find out where the devices end.
        for device in self.plan.first_device().. {
            let first = self.report.results.len() - count;
            if !self.one_device(&mut machine, device, first)? {
                self.report.results.truncate(first);
                break;
            }
            if self.plan.devices != Some(Devices::All) {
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

    /// Fills in the results from `first` on. Returns false if `--device all` is past the last GPU.
    fn one_device(&mut self, machine: &mut Machine, device: u32, first: usize) -> Result<bool> {
        let Plan { items, repeat, .. } = self.plan;
        let mut may_be_absent = self.plan.devices == Some(Devices::All) && device > 0;
        for (index, item) in items.iter().enumerate() {
            let call = self.plan.invocation(item, item.selection.flags(), device);
            let progress = console::progress(&item.name);
            for round in 1..=self.plan.runs_of(item) {
                let (probe, total) = (item.name.clone(), items.len());
                progress.set_message(format!(
                    "{probe} ({} of {total}), device {device}, run {round} of {repeat}",
                    index + 1
                ));
                self.report.running = Some(Running { probe, device });
                self.save()?;
                let start = Instant::now();
                let judgement = machine.run(&call, &mut |_| {})?;
                if may_be_absent
                    && judgement.signature == (Verdict::NoDriver { reason: set_up::NO_DEVICE.into() })
                {
                    return Ok(false);
                }
                may_be_absent = false;

                let obstacle = if judgement.lost_the_guest() {
                    Some("the guest vanished")
                } else if judgement.transcript.unkillable {
                    Some("a process that cannot be killed holds the GPU; reboot before going on")
                } else {
                    None
                };
                let mut result = std::mem::take(&mut self.report.results[first + index]);
                result.seconds = ((result.seconds + start.elapsed().as_secs_f64()) * 1e3).round() / 1e3;
                result.add(&judgement, |case| self.replay(item, device, &judgement, case));
                self.report.results[first + index] = result;
                if let Some(obstacle) = obstacle {
                    return Err(Error::CannotTest(format!("{}: {obstacle}", item.name)));
                }
            }
        }
        Ok(true)
    }

    fn replay(&self, item: &Item, device: u32, judgement: &Judgement, case: &str) -> String {
        let can_choose = item.selection.program.is_ours && !item.chooses_cases_by_hand();
        let flags = replay::flags_for_case(judgement, case).filter(|_| can_choose);
        let call = self.plan.invocation(item, flags.unwrap_or_else(|| item.selection.flags()), device);
        replay::command(&call, judgement, self.address)
    }
}

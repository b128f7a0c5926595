//! `cuprobe run`: each probe in a fresh process, with the results saved as they come.

mod junit;
mod options;
mod plan;
mod summary;

use crate::error::{Error, Exit, Result};
use crate::files::Output;
use crate::judge::Status;
use crate::machine::Machine;
use crate::report::{self, ProbeResult, Report, Running};
use crate::seconds;
use crate::signature::BAD_USAGE;
use crate::ssh::Address;
use crate::{console, interruption};
use options::Devices;
pub use options::Options;
use plan::Plan;
use probe_core::contract::{Verdict, set_up};
use std::{ffi::OsString, path::PathBuf, time::Instant};

const MOST_DEVICES: u32 = 64;

pub fn main(options: &Options, command: &[OsString]) -> Result<Exit> {
    let (ssh, folder) = (options.ssh.as_deref(), options.remote_dir.as_deref());
    let address = Address::new(ssh, folder, options.guest_timeout)?;
    let plan = Plan::new(options, seconds::timeout(options.timeout)?, command)?;
    let claim = |path: &Option<PathBuf>, mark| path.as_ref().map(|p| Output::claim(p, mark)).transpose();
    let mut run = Run {
        report: Report::new(options.label.clone(), options.ssh.clone()),
        json: claim(&options.json, &format!("\"{}\"", report::FORMAT))?,
        junit: claim(&options.junit, junit::MARK)?,
        plan: &plan,
        address: address.as_ref(),
    };
    if run.json.is_some() && run.json == run.junit {
        return Err(Error::usage("--json and --junit name the same file"));
    }
    run.report.results = plan.results(plan.first_device());
    // Before anything can go wrong, so that an older result never passes for this one.
    run.save()?;
    interruption::catch()?;

    let obstacle = run.all_devices().err();
    let mut exit = run.conclude(obstacle);
    // Before the last line, which must agree with the exit code.
    if let Err(error) = run.save() {
        exit = run.conclude(Some(error));
        // A file that did get the earlier exit code gets this one.
        let _ = run.save();
    }
    console::say(&summary::render(&run.report, &plan.absent, exit));
    Ok(exit)
}

fn exit_code(report: &Report, early_exit: Option<Exit>) -> Exit {
    let any = |status| report.results.iter().any(|result| result.status() == Some(status));
    if any(Status::Fail) {
        Exit::Failure
    } else if report.results.iter().any(|result| result.has_problem(|problem| problem.kind() == BAD_USAGE)) {
        Exit::Usage
    } else if let Some(exit) = early_exit {
        exit
    } else if any(Status::Untested) || !any(Status::Pass) {
        Exit::CannotTest
    } else {
        Exit::Success
    }
}

struct Run<'a> {
    plan: &'a Plan,
    address: Option<&'a Address>,
    report: Report,
    json: Option<Output>,
    junit: Option<Output>,
}

impl Run<'_> {
    fn conclude(&mut self, obstacle: Option<Error>) -> Exit {
        let exit = exit_code(&self.report, obstacle.as_ref().map(Error::exit));
        self.report.stopped = obstacle.map(|error| error.to_string());
        self.report.running = None;
        self.report.exit = Some(exit as u8);
        exit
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
            let reached =
                |result: &ProbeResult| result.gpu.is_some() || result.status() == Some(Status::Pass);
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
            let call = self.plan.invocation(item, device);
            let progress = console::progress(&item.name);
            for round in 1..=*repeat {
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
                let replay = plan::replay(&call, &judgement, self.address);
                let result = &mut self.report.results[first + index];
                result.seconds = ((result.seconds + start.elapsed().as_secs_f64()) * 1e3).round() / 1e3;
                result.add(judgement, replay);
                if let Some(obstacle) = obstacle {
                    return Err(Error::CannotTest(format!("{}: {obstacle}", item.name)));
                }
            }
        }
        Ok(true)
    }

    fn save(&self) -> Result<()> {
        let is_last = self.report.exit.is_some();
        if let Some(file) = &self.json {
            let json = serde_json::to_string_pretty(&self.report).map_err(std::io::Error::from)?;
            file.save((json + "\n").as_bytes(), is_last)?;
        }
        if let Some(file) = &self.junit {
            file.save(&junit::render(&self.report)?, is_last)?;
        }
        Ok(())
    }
}

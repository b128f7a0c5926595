//! One visit to a probe: its run by each route that needs one, with the waits for a guest or a driver that has gone.

use super::alarm::time_now;
use super::outage::{blame_no_route, has_not_started, keep_in};
use super::replay;
use super::runner::{Reconnected, Runner};
use crate::cli::select::flag_for_each;
use crate::cli::{console, interruption};
use crate::error::{Error, Result};
use crate::judge::Judgement;
use crate::machine::Machine;
use crate::machine::process::{Ending, Stream};
use crate::machine::program::has_flag;
use crate::report::Running;
use crate::result::Status;
use indicatif::ProgressBar;
use probe_core::contract::AlsoDirect;
use probe_core::contract::set_up::TIME_TO_RETURN;
use std::ffi::OsString;
use std::time::{Duration, Instant};

const PAUSE_BETWEEN_STARTS: Duration = Duration::from_millis(500);

/// What one process is to do.
struct Leg {
    /// Which of the report's results it is for.
    index: usize,
    case_flags: Vec<OsString>,
    /// The cases that must each get a result.
    planned: Vec<String>,
    /// For the second leg, the flags that make it take the direct route, on the first one's data.
    direct_flags: Vec<OsString>,
}

impl Runner<'_> {
    pub(super) fn visit(
        &mut self,
        machine: &mut Machine,
        index: usize,
        progress: &ProgressBar,
    ) -> Result<Judgement> {
        let (item, result) = (self.plan.item_of(index), &self.report.results[index]);
        let mut planned = item.planned_cases().to_vec();
        // What passed in an earlier run must not go missing in this one.
        let passed = result.named_cases().filter(|case| case.outcomes.has(Status::Pass));
        planned.extend(passed.map(|case| case.name.clone()));
        self.alarm.watch(&item.name, result.device);
        self.report.running = Some(Running { probe: item.name.clone(), device: result.device });
        self.save()?;

        let leg = Leg { index, case_flags: item.selection.flags(), planned, direct_flags: Vec::new() };
        let earlier_outages = self.outages.count;
        let mut judgement = self.run_despite_an_outage(machine, &leg, progress)?;
        if let Some(leg) = self.direct_leg(leg, &judgement) {
            judgement = judgement.join(self.run_despite_an_outage(machine, &leg, progress)?);
        }
        if self.outages.count > earlier_outages {
            blame_no_route(&mut judgement);
        }
        Ok(judgement)
    }

    /// The leg by the direct route, if that could show something that the first did not.
    fn direct_leg(&self, mut leg: Leg, first: &Judgement) -> Option<Leg> {
        let item = self.plan.item_of(leg.index);
        let must_stop = first.must_be_the_last()
            || (self.plan.stops_probes_at_a_failure && first.whole.status == Status::Fail);
        if must_stop || !item.may_take_both_routes() {
            return None;
        }
        // A probe that dies while it looks its calls up has printed no ROUTE line.
        let died_in_a_look_up = first.facts.routes.is_empty()
            && first.whole.signature.to_string().contains("call=cuGetProcAddress");
        match first.facts.also_direct.as_ref().or(died_in_a_look_up.then_some(&AlsoDirect::Everything))? {
            AlsoDirect::Cases(cases) if cases.is_empty() => return None,
            AlsoDirect::Cases(cases) if !item.chooses_cases_by_hand() => {
                leg.case_flags = flag_for_each("--case", cases);
                leg.planned = cases.clone();
            }
            _ => {}
        }
        leg.direct_flags = vec!["--route".into(), "direct".into()];
        let has_seed = has_flag(&self.plan.invocation(item, Vec::new(), 0).args, "--seed");
        if let Some(seed) = first.facts.seed.as_ref().filter(|_| !has_seed) {
            leg.direct_flags.extend(["--seed".into(), seed.into()]);
        }
        Some(leg)
    }

    fn run_despite_an_outage(
        &mut self,
        machine: &mut Machine,
        leg: &Leg,
        progress: &ProgressBar,
    ) -> Result<Judgement> {
        let item = self.plan.item_of(leg.index);
        let name = &item.name;
        let device = self.report.results[leg.index].device;
        let place = &(device, !leg.direct_flags.is_empty(), item.selection.libcudart.clone());
        let mut judgement = self.run_leg(machine, leg, progress)?;
        if !self.outages.note(name, place, &judgement) {
            return Ok(judgement);
        }
        self.outages.explain(&mut judgement);
        progress.suspend(|| self.alarm.ring_for_the_rest(&judgement));
        if self.outages.has_given_up || (self.plan.ends_at_first_failure && self.alarm.has_rung()) {
            return Ok(judgement);
        }
        let (start, patience) = (Instant::now(), TIME_TO_RETURN.min(self.plan.deadline));
        let warning = format!("{}; waiting up to {} s", self.outages.what_happened(), patience.as_secs_f64());
        progress.suspend(|| console::warn(&warning));
        while start.elapsed() < patience && interruption::pause(PAUSE_BETWEEN_STARTS).is_ok() {
            let mut later = self.run_leg(machine, leg, progress)?;
            if later.ending == Ending::Interrupted {
                break;
            } else if !has_not_started(&later) {
                self.outages.note(name, place, &later);
                keep_in(&mut later, judgement.whole);
                return Ok(later);
            }
        }
        self.outages.has_given_up = true;
        Ok(judgement)
    }

    fn run_leg(&mut self, machine: &mut Machine, leg: &Leg, progress: &ProgressBar) -> Result<Judgement> {
        let (plan, item) = (self.plan, self.plan.item_of(leg.index));
        let device = self.report.results[leg.index].device;
        let invocation = |case_flags| {
            let mut call = plan.invocation(item, case_flags, device);
            call.args.extend_from_slice(&leg.direct_flags);
            call
        };
        let mut call = invocation(leg.case_flags.clone());
        call.pauses_on_failure = self.alarm.is_armed() && call.program.is_ours;
        self.silence.begin(leg.index);
        let (transcript, mut ending) = machine.run_until_interrupted(&call, &mut |line, stream| {
            if stream == Stream::Output {
                self.silence.end();
                if let Some(failure) = self.alarm.read(line) {
                    progress.suspend(|| self.alarm.ring_at_once(&failure));
                }
            }
        })?;
        if ending != Ending::Interrupted {
            self.silence.end();
        }
        if matches!(ending, Ending::GuestLost(_) | Ending::LinkLost(_)) && plan.soak.is_some() {
            ending = progress.suspend(|| self.await_guest(machine, &item.name, ending));
        }

        let mut judgement = transcript.judge(ending, call.program.is_ours, &leg.planned);
        // A result of its own beside its cases marks a port, unless the probe has listed a table.
        let may_be_a_port = !item.selection.has_table() && judgement.cases.iter().any(|case| case.is_own());
        let can_choose = call.program.is_ours && !item.chooses_cases_by_hand() && !may_be_a_port;
        judgement.set_replays(|judgement, case| {
            let flags = replay::flags_for_case(judgement, case).filter(|_| can_choose);
            replay::command(
                &invocation(flags.unwrap_or_else(|| leg.case_flags.clone())),
                judgement,
                self.address,
            )
        });
        // A soak is after rare failures, which another try says little about.
        if can_choose && plan.soak.is_none() && !plan.ends_at_first_failure {
            self.try_new_failures_alone(machine, &item.name, &invocation, &mut judgement)?;
        }
        Ok(judgement)
    }

    /// Counts a soak's dropout, and connects again. A guest that comes back without having rebooted was never
    /// lost, however long its link was down.
    fn await_guest(&mut self, machine: &mut Machine, probe: &str, ending: Ending) -> Ending {
        if let Some(soak) = &mut self.report.soak {
            soak.dropouts += 1;
        }
        self.files.console()(&format!("DROPOUT time={} {probe} {ending}", time_now()));
        let before = machine.system();
        let patience = self.time_left().max(self.address.map_or(Duration::ZERO, |address| address.silence));
        *machine = match Machine::connect(self.address, patience) {
            Ok(again) => again,
            Err(mut error) => {
                // A plain interruption would let the earlier rounds pass the soak.
                if matches!(error, Error::Interrupted) {
                    error =
                        Error::CannotTest(format!("{probe}: interrupted, and the guest had not come back"));
                }
                self.reconnection = Some(Err(error));
                return ending;
            }
        };
        let now = machine.system();
        let has_rebooted = before.boot_id.is_some() && now.boot_id.is_some() && !now.is_same_boot(&before);
        self.reconnection = Some(Ok(Reconnected { has_rebooted }));
        match ending {
            Ending::GuestLost(how) if now.is_same_boot(&before) => Ending::LinkLost(how),
            other => other,
        }
    }
}

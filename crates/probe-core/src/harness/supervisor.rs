//! The parent: starts workers until every case has a result, runs trials, and gives the verdict.

use super::hook::Hook;
use super::link::tally;
use super::message::{CaseEnd, Message};
use super::reporter::CallReporter;
use super::stdio::print_line;
use super::tally::{Report, Tally};
use super::worker::Worker;
use super::{Flags, heartbeat, kernel_log, opening, own_fault, process, signals};
use crate::contract::set_up::TIME_TO_RETURN;
use crate::contract::{Failure, Head, Verdict};
use std::cell::Cell;
use std::panic::Location;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// What a worker does, given flags whose cases are those still to run.
pub type Work<'a> = &'a dyn Fn(&Flags);

/// Whether two cases are of one family.
pub(crate) type AreRelated<'a> = &'a dyn Fn(&str, &str) -> bool;

pub(crate) struct Trial {
    pub report: Report,
    /// Why it could not start, if waiting may help.
    pub outage: Option<Verdict>,
}

pub(crate) struct Supervisor {
    pub flags: Flags,
    /// Once set, no further worker is started: more of them would only harm the guest further.
    has_unkillable_worker: Cell<bool>,
}

impl Supervisor {
    /// The caller must have one thread, since this changes the environment and the workers are forked.
    #[track_caller]
    pub fn new(flags: Flags) -> Supervisor {
        CallReporter::now_running(Location::caller());
        own_fault::catch();
        signals::prepare();
        process::disable_jit_cache();
        heartbeat::start_if_asked_for();
        opening::print();
        print_line(&format!("{} cases={}", Head::Plan, flags.all_cases().len()));
        kernel_log::follow();
        *tally() = Tally::new(&flags.all_cases(), flags.cases.is_empty());
        tally().hint_for_a_case = flags.hint_for_a_case.clone();
        Supervisor { flags, has_unkillable_worker: Cell::new(false) }
    }

    /// Runs the work that the verdict is about. `start_only` gets a context and does nothing more.
    pub fn run(&self, work: Work, start_only: Work, are_related: AreRelated) -> Report {
        if !self.flags.fork {
            work(&self.flags);
            return tally().report();
        }
        let mut flags = self.flags.clone();
        let mut may_wait = false;
        loop {
            let worker = start(&flags, false, work);
            let mut tally = tally();
            let (hangs_before, pending_before) = (tally.hangs, tally.pending.len());
            let is_gone = worker.watch(&flags, &mut tally);
            self.has_unkillable_worker.set(!is_gone);
            let made_progress = tally.pending.len() < pending_before;
            let has_hung_too_often = tally.hangs > hangs_before && tally.hangs >= flags.max_hangs;
            let hung_case = tally.last_case.as_deref().filter(|_| has_hung_too_often);
            flags.keep_only(&|case| {
                tally.pending.contains(&case) && hung_case.is_none_or(|hung| !are_related(hung, case))
            });
            let must_stop = !is_gone || (flags.fail_fast && tally.has_failed());
            if may_wait && !must_stop && tally.outage().is_some() {
                let until = format!("the case {}", tally.last_case.as_deref().unwrap_or_default());
                let report = tally.report();
                drop(tally);
                may_wait = false;
                if self.await_driver(&until, start_only) {
                    continue;
                }
                return report;
            }
            may_wait = tally.has_worker_started();
            if must_stop || !tally.needs_new_worker || !made_progress || flags.all_cases().is_empty() {
                return tally.report();
            }
            tally.is_repeating_the_experiment = flags.cases.is_empty();
        }
    }

    /// Runs `work` quietly in a fresh worker, with no effect on the verdict. Gives `None` if there may be
    /// no further worker.
    pub fn trial(&self, flags: &Flags, work: Work) -> Option<Trial> {
        if !self.flags.fork || self.has_unkillable_worker.get() || self.is_interrupted() {
            return None;
        }
        let mut tally = Tally::default();
        let is_gone = start(flags, true, work).watch(flags, &mut tally);
        self.has_unkillable_worker.set(!is_gone);
        Some(Trial { report: tally.report(), outage: tally.outage() })
    }

    /// For a driver that worked `until` some point, and no longer starts. Says whether it has come back.
    pub fn await_driver(&self, until: &str, start_only: Work) -> bool {
        const PAUSE: Duration = Duration::from_millis(500);
        let (began, patience) = (Instant::now(), TIME_TO_RETURN.min(self.flags.timeout));
        let seconds = patience.as_secs();
        print_line(&format!(
            "{} CUDA worked until {until}; waiting up to {seconds} s for it to return",
            Head::Note
        ));
        let flags = Flags { hook: None, ..self.flags.clone() };
        while began.elapsed() < patience {
            heartbeat::sleep(PAUSE);
            match self.trial(&flags, start_only) {
                Some(Trial { outage: None, .. }) => return true,
                Some(_) => {}
                None => break,
            }
        }
        false
    }

    /// Lets a trial's verdict count as the run's own.
    pub fn adopt(&self, verdict: &Verdict) {
        let message = match verdict {
            Verdict::Unsupported => return,
            Verdict::Pass => Message::Ended(CaseEnd::Passed),
            failure => Message::Failed(failure.clone()),
        };
        tally().apply(message);
    }

    /// Gives the run's first wrong data its stage.
    pub fn diagnose(&self, verdict: &Verdict) {
        tally().apply(Message::Diagnosed(verdict.clone()));
    }

    /// From now on an interruption ends the worker at once, and this process in [`Supervisor::conclude`].
    pub fn defer_interruptions(&self) {
        signals::defer_interruptions();
    }

    pub fn is_interrupted(&self) -> bool {
        signals::deferred_interruption().is_some()
    }

    /// Prints the verdict.
    pub fn conclude(self) -> ExitCode {
        if let Some(signal) = signals::deferred_interruption() {
            signals::die_of(signal);
        }
        let mut tally = tally();
        let verdict = tally.report().verdict;
        if tally.has_failed() {
            kernel_log::print_news();
        }
        // Usually the command has run by now, and this does nothing. It has not if the only failure is a
        // mismatch that was never diagnosed, or was adopted from a trial without a hook.
        if let Some(hook @ Hook::Command(_)) = &self.flags.hook {
            hook.at_failure(&Failure { worker: None, case: String::new(), verdict: verdict.clone() });
        }
        for line in tally.last_lines() {
            print_line(&line);
        }
        verdict.exit().into()
    }
}

fn start(flags: &Flags, is_quiet: bool, work: Work) -> Worker {
    Worker::start(flags, is_quiet, work).unwrap_or_else(|error| {
        own_fault::give_up(format_args!("cannot start a worker (--no-fork needs none): {error}"))
    })
}

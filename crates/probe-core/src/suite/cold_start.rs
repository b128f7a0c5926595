//! For a probe whose experiment starts CUDA itself, as a replay of a whole program does.

use super::opening::{DeviceFacts, print_device, print_driver};
use super::set_up::{Role, ask_about_device, explain_absence, explain_lack_of_context, open_library};
use crate::contract::Verdict;
use crate::driver::{Context, Driver, Error, Route};
use crate::harness::{CaseEnd, Flags, Message, note_position, tell_parent};
use crate::lab::program::Target;
use crate::lab::run::Run;
use crate::lab::session::{Plan, Session};
use crate::lab::stop::{Outcome, Stop};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// An experiment that is given an open library, and nothing more. It passes if it returns `Ok` and has reported
/// no failure, so it must see to it that it has checked something.
pub type ColdExperiment<'a> = &'a dyn Fn(&ColdStart) -> Outcome;

/// What such an experiment has in place of a [`Run`]. All its threads share it.
pub struct ColdStart<'a> {
    /// By the direct route.
    pub driver: &'static Driver,
    /// The flags that every probe takes.
    pub flags: &'a Flags,
    plan: &'a Plan,
    role: Role,
    has_had_a_context: AtomicBool,
}

pub(super) fn run_cold(plan: &Plan, flags: &Flags, role: Role, experiment: ColdExperiment) {
    let Ok(driver) = open_library(flags, role) else { return };
    if role == Role::FirstWorker {
        print_driver(driver, driver.api_version());
    }
    let cold = ColdStart { driver, flags, plan, role, has_had_a_context: false.into() };
    match experiment(&cold) {
        Ok(()) => tell_parent(Message::Ended(CaseEnd::Passed)),
        Err(stop) if cold.has_had_a_context() => _ = stop.report(driver),
        Err(stop) => _ = explain_absence(stop).report(driver),
    }
}

impl ColdStart<'_> {
    /// Prints the DEVICE and GPU lines too, unless this is a trial. CUDA must have been started.
    pub fn ask_about_device(&self) -> Outcome<DeviceFacts> {
        let facts = ask_about_device(self.driver, self.flags.device)?;
        if self.role == Role::FirstWorker {
            print_device(self.driver, &facts, self.flags.device)?;
        }
        Ok(facts)
    }

    /// A [`Run`] in this thread's context, for loading the probe's own kernels.
    pub fn run_in_this_context(&self) -> Outcome<Run> {
        let facts = ask_about_device(self.driver, self.flags.device)?;
        let target = Target { capability: facts.capability, api: self.driver.api_version()? };
        let mut flags = self.flags.clone();
        flags.route = Route::Direct;
        let session = Session::new(self.plan, &flags, facts.device, target, Context::NONE);
        Ok(Run::new(self.driver, Box::leak(Box::new(session))))
    }

    /// From now on, an error is the driver's fault, and no longer one of the set-up.
    pub fn note_context(&self) {
        if !self.has_had_a_context.swap(true, Relaxed) {
            tell_parent(Message::Started);
        }
    }

    /// Whether [`ColdStart::note_context`] has been called.
    pub fn has_had_a_context(&self) -> bool {
        self.has_had_a_context.load(Relaxed)
    }

    /// For the failure of the call that was to make the first context.
    pub fn explain_lack_of_context(&self, error: Error) -> Stop {
        match self.driver.device_get(self.flags.device) {
            Ok(device) => explain_lack_of_context(self.driver, device, error),
            Err(_) => error.into(),
        }
    }

    /// As [`Run::fail`]. The stage of wrong data can be added later, by [`Trials::diagnose`](crate::Trials::diagnose).
    pub fn fail(&self, verdict: Verdict) -> Stop {
        tell_parent(Message::Undiagnosed(verdict.clone()));
        tell_parent(Message::Failed(verdict));
        Stop::Reported
    }

    /// As [`Run::leave_note`].
    pub fn leave_note(&self, text: &str) {
        tell_parent(Message::Note(text.into()));
    }

    /// Leaves a number for [`Trials::position`](crate::Trials::position). Unlike a note, it takes no time.
    pub fn leave_position(&self, position: u64) {
        note_position(position);
    }
}

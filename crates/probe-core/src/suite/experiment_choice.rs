//! For a probe whose own options can ask for an experiment in place of its cases.

use super::cold_start::{ColdExperiment, run_cold};
use super::probe::{ALL_RELATED, Probe};
use super::runtime_set_up;
use super::set_up::alone;
use super::test_case::TestCase;
use super::trials::Trials;
use crate::driver::Driver;
use crate::harness::{Flags, Report};
use crate::lab::run::Run;
use crate::lab::session::Libcudart;
use crate::lab::stop::Outcome;
use argh::FromArgs;
use std::path::Path;
use std::process::ExitCode;

/// A command line that has been read, and not yet acted on.
pub struct CommandLine<O: 'static> {
    /// The flags of every probe.
    pub flags: Flags,
    /// The probe's own.
    pub options: &'static O,
    probe: Probe,
}

impl<O: FromArgs + Sync> CommandLine<O> {
    /// Fails with the exit code if there is nothing more to do, as after `--help` or a mistake.
    pub fn read(probe: Probe, cases: &[TestCase]) -> Result<CommandLine<O>, ExitCode> {
        let (flags, options) = probe.read_flags_for_cases(cases)?;
        Ok(CommandLine { flags, options, probe })
    }

    /// Has every worker start this CUDA runtime in place of libcuda, and register the probe's first module with it.
    /// The build script must have used [`embed_for_the_runtime`](crate::build::embed_for_the_runtime). A [`Run`] then
    /// makes only the calls that have a [counterpart](crate::driver::vendor::COUNTERPARTS), and has a
    /// [`runtime`](Driver::runtime) for the others.
    pub fn test_runtime(&mut self, name: &'static Path) {
        self.probe.libcudart =
            Some(Libcudart { name, open: Driver::open_runtime, start: runtime_set_up::start });
    }

    /// Prints a HINT for each case that fails, in whatever way: this text, then the flag that chooses that case.
    pub fn hint_at_failed_cases(&mut self, text: String) {
        self.flags.hint_for_a_case = Some(text);
    }

    /// Like [`Probe::run_cases`], with `then` as for [`Probe::then`].
    #[track_caller]
    pub fn run_cases(&self, cases: &[TestCase], then: &dyn Fn(&Trials, &Report)) -> ExitCode {
        self.probe.supervise_cases(self.flags.clone(), self.options, cases, Some(then))
    }

    /// Runs an experiment that starts CUDA itself.
    #[track_caller]
    pub fn run_cold(&self, experiment: ColdExperiment, then: &dyn Fn(&Trials, &Report)) -> ExitCode {
        let work = |plan: &_, flags: &_, role| run_cold(plan, flags, role, experiment);
        self.probe.supervise_work(
            self.flags.clone(),
            self.probe.plan(Vec::new()),
            &work,
            ALL_RELATED,
            Some(then),
        )
    }

    /// Runs one experiment in place of the cases.
    #[track_caller]
    pub fn run_instead(
        &self,
        experiment: &dyn Fn(&Run) -> Outcome,
        then: &dyn Fn(&Trials, &Report),
    ) -> ExitCode {
        let mut flags = self.flags.clone();
        flags.cases.clear();
        self.probe.supervise(flags, self.probe.plan(Vec::new()), &alone, experiment, ALL_RELATED, Some(then))
    }
}

//! A probe's `main`: from the command line to the exit code.

use super::peers::with_peers;
use super::set_up::{Role, SetUp, alone, start_only};
use super::test_case::{AimedFault, TestCase};
use super::trials::Trials;
use crate::contract::{Exit, Head};
use crate::driver::Driver;
use crate::harness::{
    AreRelated, Command, Flags, NoOptions, Report, Supervisor, print_line, read_command_line,
};
use crate::lab::names::is_one_word;
use crate::lab::program::Program;
use crate::lab::run::Run;
use crate::lab::session::{Libcudart, Plan};
use crate::lab::stop::{Outcome, Stop};
use argh::FromArgs;
use std::any::Any;
use std::io::Write;
use std::panic::Location;
use std::process::ExitCode;

/// What the parent does between its last worker and its verdict.
pub(super) type Then<'a> = &'a dyn Fn(&Trials, &Report);

/// For an experiment, whose cases have no families.
pub(super) const ALL_RELATED: AreRelated = &|_, _| true;

/// A probe's name and kernels. The [`probe!`](crate::probe!) macro declares one, as `PROBE`.
///
/// Return [`Probe::run_cases`] or [`Probe::port`] from `main`. They fork, so start no thread before.
#[derive(Clone, Copy)]
pub struct Probe {
    name: &'static str,
    version: &'static str,
    about: &'static str,
    programs: &'static [&'static Program],
    /// `None` if it has neither cases nor an original.
    extra_cases: Option<&'static [&'static str]>,
    faults: &'static [AimedFault],
    first_calls: Option<fn(&'static Driver, &Flags)>,
    pub(super) libcudart: Option<Libcudart>,
    precondition: Option<fn(&Run) -> Outcome>,
    pause: Option<fn(&Run)>,
    then: Option<fn(&Trials, &Report)>,
}

impl Probe {
    /// The [`probe!`](crate::probe!) macro calls this.
    pub const fn new(
        name: &'static str,
        version: &'static str,
        about: &'static str,
        programs: &'static [&'static Program],
    ) -> Probe {
        Probe {
            name,
            version,
            about,
            programs,
            extra_cases: Some(&[]),
            faults: &[],
            first_calls: None,
            libcudart: None,
            precondition: None,
            pause: None,
            then: None,
        }
    }

    /// Names the cases that a port runs with [`Run::extra_case`], so that they can be listed, omitted, and
    /// reported if the port never reaches them. After one has failed, a fresh worker repeats the experiment
    /// quietly and runs the next.
    pub const fn with_extra_cases(self, names: &'static [&'static str]) -> Probe {
        Probe { extra_cases: Some(names), ..self }
    }

    /// For a probe that is no port and has no cases, and so lacks the flags of both.
    pub const fn without_cases(self) -> Probe {
        Probe { extra_cases: None, ..self }
    }

    /// [`TestCase::catches_with`] for faults that are aimed at no case, as those at a port are.
    #[inline(always)]
    pub const fn catches(self, faults: &'static [(&'static str, &'static str, &'static str)]) -> Probe {
        if cfg!(debug_assertions) { Probe { faults, ..self } } else { self }
    }

    /// Has each worker run `first_calls` before the set-up, for a probe whose subject is how CUDA starts.
    /// The library is open and has been asked its version, and nothing more.
    pub const fn with_first_calls(self, first_calls: fn(&'static Driver, &Flags)) -> Probe {
        Probe { first_calls: Some(first_calls), ..self }
    }

    /// Has each worker run `precondition` before its first case. If that skips, so does every case.
    pub const fn with_precondition(self, precondition: fn(&Run) -> Outcome) -> Probe {
        Probe { precondition: Some(precondition), ..self }
    }

    /// Runs `pause` once every case has reached its [`Run::after_pause`]. The cases then share the
    /// worker's state, so a failed one does not move the rest to a fresh worker.
    pub const fn with_pause(self, pause: fn(&Run)) -> Probe {
        Probe { pause: Some(pause), ..self }
    }

    /// Runs `then` in the parent, after the last worker has exited and before the verdict is printed.
    pub const fn then(self, then: fn(&Trials, &Report)) -> Probe {
        Probe { then: Some(then), ..self }
    }

    /// Runs the port of an original: one experiment, with `--classic` and `--no-extras`.
    #[track_caller]
    pub fn port<O: FromArgs>(self, experiment: fn(&Run, &O) -> Outcome) -> ExitCode {
        match self.read_flags(&[]) {
            Ok((flags, options)) => {
                let experiment = |run: &Run| experiment(run, &options);
                self.supervise(
                    flags,
                    self.plan(Vec::new()),
                    &alone,
                    &experiment,
                    ALL_RELATED,
                    self.own_then(),
                )
            }
            Err(exit) => exit,
        }
    }

    /// Runs a table of cases. The probe's first module is loaded beforehand, and after a failed case the
    /// next starts in a fresh worker.
    #[track_caller]
    pub fn run_cases(self, cases: &[TestCase]) -> ExitCode {
        self.run_cases_with::<NoOptions>(cases)
    }

    /// [`Probe::run_cases`] for a probe with options of its own, which a case gets from [`Run::options`].
    #[track_caller]
    pub fn run_cases_with<O: FromArgs + Sync + 'static>(self, cases: &[TestCase]) -> ExitCode {
        match self.read_flags_for_cases::<O>(cases) {
            Ok((flags, options)) => self.supervise_cases(flags, options, cases, self.own_then()),
            Err(exit) => exit,
        }
    }

    /// Fails with the exit code if there is nothing to run.
    pub(super) fn read_flags_for_cases<O: FromArgs + Sync + 'static>(
        &self,
        cases: &[TestCase],
    ) -> Result<(Flags, &'static O), ExitCode> {
        let (flags, options) = self.read_flags::<O>(cases)?;
        Ok((flags, Box::leak(Box::new(options))))
    }

    #[track_caller]
    pub(super) fn supervise_cases(
        &self,
        flags: Flags,
        options: &'static (dyn Any + Sync),
        cases: &[TestCase],
        then: Option<Then>,
    ) -> ExitCode {
        let plan = Plan {
            cases_share_state: self.pause.is_some(),
            options,
            cases_for_both_routes: cases
                .iter()
                .filter(|case| case.differs_by_route)
                .map(|case| case.name)
                .collect(),
            ..self.plan(cases.iter().map(|case| case.name).collect())
        };
        let mut peers = Vec::new();
        for case in cases {
            peers.extend(case.peers.iter().map(|&peer| (case.name, peer, case.place)));
        }
        let family_of = |name: &str| cases.iter().find(|case| case.name == name).map(|case| case.family);
        let are_related = |one: &str, other: &str| family_of(one) == family_of(other);
        self.supervise(
            flags,
            plan,
            &with_peers(&peers),
            &|run| self.run_table(run, cases),
            &are_related,
            then,
        )
    }

    fn run_table(&self, run: &Run, cases: &[TestCase]) -> Outcome {
        refuse_bad_names(run, cases)?;
        match run.load_first_program().and_then(|()| self.precondition.map_or(Ok(()), |holds| holds(run))) {
            Ok(()) => run.run_table(cases, self.pause),
            Err(Stop::Skip(reason)) => run.skip_every_case(&reason),
            Err(stop) => Err(stop),
        }
    }

    pub(super) fn plan(&self, cases: Vec<&'static str>) -> Plan {
        Plan {
            probe: self.name,
            programs: self.programs,
            cases,
            cases_for_both_routes: Vec::new(),
            cases_share_state: false,
            options: &(),
            first_calls: self.first_calls,
            libcudart: self.libcudart,
        }
    }

    /// Fails with the exit code if there is nothing to run.
    fn read_flags<O: FromArgs>(&self, cases: &[TestCase]) -> Result<(Flags, O), ExitCode> {
        let names: Vec<_> = cases.iter().map(|case| case.name).collect();
        let arguments: Vec<_> = std::env::args_os().skip(1).collect();
        if cfg!(debug_assertions) && arguments == ["--list-faults"] {
            self.list_faults(cases);
            return Err(Exit::Ok.into());
        }
        match read_command_line(self.name, self.about, &names, self.extra_cases, arguments) {
            Ok(Command::Run(flags, options)) => return Ok((flags, options)),
            Ok(Command::Print(text)) => {
                for line in text.lines() {
                    print_line(line);
                }
            }
            Ok(Command::Describe) => {
                let width = names.iter().map(|name| name.len()).max().unwrap_or(0);
                for TestCase { name, claim, .. } in cases {
                    print_line(format!("{name:width$}  {claim}").trim_end());
                }
            }
            Ok(Command::Version) => {
                print_line(&format!("{} {}", self.name, self.version));
                for program in self.programs {
                    print_line(&program.summary());
                }
            }
            Err(message) => {
                return Err(self.refuse(&format!("{message}\nRun {} --help for usage.", self.name)));
            }
        }
        Err(Exit::Ok.into())
    }

    /// The lines of `dist/fault/aimed.txt`.
    fn list_faults(&self, cases: &[TestCase]) {
        let print = |case: &str, (flags, fault, verdict): &AimedFault| {
            let command = format!("{} {case}{flags}", self.name);
            print_line(&format!("{} | {fault} | {verdict}", command.trim_end()));
        };
        for fault in self.faults {
            print("", fault);
        }
        for case in cases {
            for fault in &case.faults {
                print(&format!("--case {} ", case.name), fault);
            }
        }
    }

    /// Tells the user what is wrong with the command line, or with a file that it names.
    pub fn refuse(&self, message: &str) -> ExitCode {
        _ = writeln!(std::io::stderr(), "{}: {message}", self.name);
        Exit::Usage.into()
    }

    fn own_then(&self) -> Option<Then<'_>> {
        self.then.as_ref().map(|then| then as Then)
    }

    #[track_caller]
    pub(super) fn supervise(
        &self,
        flags: Flags,
        plan: Plan,
        set_up: SetUp,
        experiment: &dyn Fn(&Run) -> Outcome,
        are_related: AreRelated,
        then: Option<Then>,
    ) -> ExitCode {
        let place = Location::caller();
        let work = |plan: &Plan, flags: &Flags, role| {
            set_up(plan, flags, role, &|run| run.run_experiment(place, experiment));
        };
        self.supervise_work(flags, plan, &work, are_related, then)
    }

    #[track_caller]
    pub(super) fn supervise_work(
        &self,
        flags: Flags,
        plan: Plan,
        work: &dyn Fn(&Plan, &Flags, Role),
        are_related: AreRelated,
        then: Option<Then>,
    ) -> ExitCode {
        print_line(&format!(
            "{} {} version={} seed={:#010x}",
            Head::Probe,
            self.name,
            self.version,
            flags.seed
        ));
        let supervisor = Supervisor::new(flags);
        let work = |flags: &Flags| {
            let is_first = flags.all_cases() == supervisor.flags.all_cases();
            work(&plan, flags, if is_first { Role::FirstWorker } else { Role::LaterWorker });
        };
        let report = supervisor.run(&work, &|flags| start_only(&plan, flags), are_related);
        if let Some(then) = then {
            then(&Trials::new(&supervisor, &plan), &report);
        }
        supervisor.conclude()
    }
}

/// Each name must be one word and unique, or else its CASE line would be ambiguous.
fn refuse_bad_names(run: &Run, cases: &[TestCase]) -> Outcome {
    for (index, case) in cases.iter().enumerate() {
        if !is_one_word(case.name) || cases[..index].iter().any(|earlier| earlier.name == case.name) {
            run.report_slip(
                case.place,
                &format!("the name `{}` is not one word, or is used twice", case.name),
            );
            return Err(Stop::Reported);
        }
    }
    Ok(())
}

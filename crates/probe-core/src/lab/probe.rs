//! A probe's `main`: from the command line to the exit code.

use super::setup::with_device;
use super::{Case, Outcome, Program, Run};
use crate::harness::{self, Ending, Event, Flags, NoOptions, Peer, Request, print_line, send};
use argh::FromArgs;
use std::io::Write;
use std::process::ExitCode;

/// Made by the `probe!` macro.
#[derive(Clone, Copy)]
pub struct Probe {
    name: &'static str,
    version: &'static str,
    about: &'static str,
    pub(super) programs: &'static [&'static Program],
    peer: Option<(&'static str, Serve)>,
}

type Serve = fn(&Run, &[u8]) -> Outcome;

impl Probe {
    pub const fn new(
        name: &'static str,
        version: &'static str,
        about: &'static str,
        programs: &'static [&'static Program],
    ) -> Probe {
        Probe { name, version, about, programs, peer: None }
    }

    /// Gives one case a second process, which runs `serve` when the case calls [`Run::ask_peer`].
    pub const fn with_peer(self, case: &'static str, serve: Serve) -> Probe {
        Probe { peer: Some((case, serve)), ..self }
    }

    /// Runs the port of an original: one experiment, with `--classic` and `--no-extras`.
    pub fn port<O: FromArgs>(self, experiment: fn(&Run, &O) -> Outcome) -> ExitCode {
        self.main(&[], |run, options| {
            experiment(run, options)?;
            if run.checks() > 0 {
                send(Event::Ended(Ending::Passed));
            }
            Ok(())
        })
    }

    /// Runs a table of named cases.
    pub fn cases(self, cases: &[Case]) -> ExitCode {
        let names: Vec<_> = cases.iter().map(|case| case.0).collect();
        self.suite(&names, |run, _: &NoOptions| run.cases(cases))
    }

    /// Runs an experiment that has options, and calls [`Run::case`] for each of `names` itself.
    /// The probe's first module is loaded beforehand, so that no case has to think of it.
    pub fn suite<O: FromArgs>(
        self,
        names: &[&'static str],
        experiment: impl Fn(&Run, &O) -> Outcome,
    ) -> ExitCode {
        self.main(names, |run, options| {
            run.load_first_program()?;
            experiment(run, options)
        })
    }

    fn main<O: FromArgs>(self, names: &[&'static str], experiment: impl Fn(&Run, &O) -> Outcome) -> ExitCode {
        match harness::parse(self.name, self.about, names, std::env::args_os().skip(1).collect()) {
            Ok(Request::Run(flags, options)) => {
                return self.supervise(flags, names, &|run| experiment(run, &options));
            }
            Ok(Request::Print(text)) => print_line(&text),
            Ok(Request::Version) => {
                print_line(&format!("{} {}", self.name, self.version));
                self.programs.iter().for_each(|program| print_line(&program.summary()));
            }
            Err(message) => {
                _ = writeln!(std::io::stderr(), "{0}: {message}\nRun {0} --help for usage.", self.name);
                return 2.into();
            }
        }
        ExitCode::SUCCESS
    }

    fn supervise(
        self,
        flags: Flags,
        names: &[&'static str],
        experiment: &dyn Fn(&Run) -> Outcome,
    ) -> ExitCode {
        print_line(&format!("PROBE {} version={} seed={:#010x}", self.name, self.version, flags.seed));
        let selected = flags.cases.len();
        harness::supervise(flags, &|flags| {
            let peer = self.peer.filter(|(case, _)| flags.cases.contains(case)).map(|(_, serve)| {
                Peer::start(flags.trace, |request| {
                    with_device(&self, flags, names, false, &|run| run.serve_as_peer(serve, request))
                })
            });
            let peer = std::cell::Cell::new(peer);
            with_device(&self, flags, names, flags.cases.len() == selected, &|run| {
                run.peer.set(peer.take());
                let outcome = experiment(run);
                peer.set(run.peer.take());
                outcome
            });
            if let Some(failure) = peer.take().and_then(|unused| unused.ask(&[])) {
                send(Event::Failed(failure));
            }
        })
    }
}

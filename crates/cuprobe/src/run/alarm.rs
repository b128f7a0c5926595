//! What happens at the moment of an unexpected failure: a soak prints it, and `--on-failure` runs.

use super::gate::Gate;
use super::options::Options;
use crate::cli::{console, interruption};
use crate::judge::Judgement;
use crate::machine::process::{self, Children};
use crate::result::signature::LINK_LOST;
use crate::result::{OWN_RESULT, full_name};
use probe_core::contract::sameness::is_same_across_runs;
use probe_core::contract::{Exit, Failure, Head, field, is_banner};
use std::time::{Duration, SystemTime};

pub struct Alarm<'a> {
    gate: &'a Gate,
    /// `None` once it has run.
    hook: Option<&'a str>,
    /// Prints a FAILURE line. `None` outside a soak.
    print: Option<fn(&str)>,
    program: Watched,
    /// Of all programs so far.
    pub unexpected_failures: u64,
}

/// The program that is running.
#[derive(Default)]
struct Watched {
    name: String,
    device: u32,
    seed: Option<String>,
    has_own_result: bool,
    /// Each rings once.
    failures: Vec<Failure>,
    has_rung: bool,
}

/// As in `2026-01-31T23:59:59Z`.
pub fn time_now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

impl<'a> Alarm<'a> {
    pub fn new(options: &'a Options, gate: &'a Gate, print: fn(&str)) -> Self {
        let (hook, print) = (options.on_failure.as_deref(), options.soak.map(|_| print));
        Self { gate, hook, print, program: Watched::default(), unexpected_failures: 0 }
    }

    /// Whether a probe should announce each failure with ON_FAILURE, and wait.
    pub fn is_armed(&self) -> bool {
        self.hook.is_some() || self.print.is_some()
    }

    /// Whether the latest program has had an unexpected failure.
    pub fn has_rung(&self) -> bool {
        self.program.has_rung
    }

    pub fn watch(&mut self, name: &str, device: u32) {
        self.program = Watched { name: name.into(), device, ..Watched::default() };
    }

    /// Takes each line of the program. Returns the failure of an ON_FAILURE line.
    pub fn read(&mut self, line: &str) -> Option<Failure> {
        if is_banner(line) {
            self.program.seed = field(line, "seed").map(String::from);
        }
        self.program.has_own_result |=
            line.split(' ').next().and_then(Head::named) == Some(Head::OutsideCases);
        Failure::from_line(line)
    }

    /// For failures that had no ON_FAILURE line: another program's, a lost guest, or a driver that has gone.
    pub fn ring_for_the_rest(&mut self, judgement: &Judgement) {
        for case in judgement
            .cases
            .iter()
            .filter(|case| case.status.is_problem() && case.signature.kind() != LINK_LOST)
        {
            let failure = Failure { worker: None, case: case.name.clone(), verdict: case.signature.clone() };
            self.ring(&failure, case.status.is_tested());
        }
    }

    pub fn ring_at_once(&mut self, failure: &Failure) {
        self.ring(failure, failure.verdict.exit() == Exit::Fail);
    }

    fn ring(&mut self, failure: &Failure, is_the_drivers_fault: bool) {
        let Watched { name, device, seed, has_own_result, failures, has_rung } = &mut self.program;
        if failures.iter().any(|earlier| {
            earlier.case == failure.case && is_same_across_runs(&earlier.verdict, &failure.verdict)
        }) {
            return;
        }
        failures.push(failure.clone());
        *has_own_result |= failure.case == OWN_RESULT;
        if is_the_drivers_fault && self.gate.expects(name, *has_own_result, failure) {
            return;
        }
        *has_rung = true;
        self.unexpected_failures += 1;
        if let Some(print) = self.print {
            let (time, seed) = (time_now(), seed.as_deref().unwrap_or("none"));
            let title = full_name(name, &failure.case);
            print(&format!("FAILURE time={time} seed={seed} device={device} {title}: {}", failure.verdict));
        }
        if let Some(hook) = self.hook.take_if(|_| is_the_drivers_fault && interruption::check().is_ok()) {
            run_hook(hook, name, failure);
        }
    }
}

/// The hook keeps the terminal, for a debugger's sake, and has no deadline.
fn run_hook(hook: &str, probe: &str, failure: &Failure) {
    let mut shell = process::tied_command("sh");
    shell.args(["-c", hook]).envs(failure.variables()).env("PROBE_NAME", probe).stdout(std::io::stderr());
    match process::wait_for(&mut shell, Duration::MAX, Children::AreStopped) {
        Ok(Some(status)) if !status.success() => console::warn(&format!("--on-failure failed ({status})")),
        Ok(_) => {}
        Err(error) => console::warn(&format!("--on-failure: {error}")),
    }
}

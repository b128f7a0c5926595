//! Carries a search out: switches, runs, and records each step before it is taken.

use super::history::{History, InFlight};
use super::journal::{Event, Identity, Journal, Run};
use super::options::Options;
use super::search::{Search, Step};
use super::testbed::Testbed;
use super::verify::{self, Verify};
use super::{answer, placeholder};
use crate::error::{Error, Exit, Result};
use crate::judge::Judgement;
use crate::machine::{Invocation, Machine};
use crate::process::Ending;
use crate::program::{Program, has_flag};
use crate::seconds::{DEFAULT_TIMEOUT, Seconds};
use crate::signature::{BAD_USAGE, GUEST_LOST, NOT_STARTED};
use crate::{console, interruption, process, text};
use std::ffi::OsString;
use std::process::ExitStatus;

/// What ssh exits with when the other side goes away, as it does in `ssh guest reboot`.
const SSH_LOST_CONNECTION: i32 = 255;
const IF_NO_TYPO: &str = "If this version alone is at fault, run the same command again.";

pub struct Session<'a> {
    options: &'a Options,
    command: &'a [OsString],
    timeout: Option<Seconds>,
    labels: &'a [String],
    driver_versions: Vec<Option<&'a str>>,
    journal: Journal,
    history: History,
    testbed: Testbed<'a>,
    /// The first words of the signatures whose diagnosis has been shown.
    explained: Vec<String>,
}

impl<'a> Session<'a> {
    /// Starts the state file, or reads back what it holds.
    pub fn open(
        options: &'a Options,
        command: &'a [OsString],
        timeout: Option<Seconds>,
        identity: &'a Identity,
        testbed: Testbed<'a>,
    ) -> Result<Self> {
        let labels = &identity.versions;
        let mut history = History::new(labels, options.bad.clone(), options.manual);
        let journal = Journal::open(&options.state, identity, |event| history.apply(event))?;
        let (driver_versions, explained) = (verify::driver_versions(labels), Vec::new());
        Ok(Self { options, command, timeout, labels, driver_versions, journal, history, testbed, explained })
    }

    pub fn search(mut self) -> Result<Exit> {
        let outcome = self.resume().and_then(|()| self.go_on());
        // An interrupted switch stays in flight: a hook that reboots this machine sends SIGTERM.
        let is_running = self.history.in_flight.as_ref().is_some_and(|flight| flight.is_run);
        match &outcome {
            Err(Error::Interrupted) if is_running => self.record(Event::Cancelled)?,
            Err(Error::CannotTest(_)) => self.show_page("The same command resumes the search.", "stopped"),
            _ => {}
        }
        outcome
    }

    fn show_page(&self, sentence: &str, fields: &str) {
        console::say(&answer::page(self.labels, &self.history, sentence, fields));
    }

    fn record(&mut self, event: Event) -> Result<()> {
        self.journal.append(&event)?;
        self.history.apply(&event).map_err(Error::CannotTest)
    }

    fn resume(&mut self) -> Result<()> {
        if let Some(flight) = self.history.in_flight.clone() {
            self.account_for(flight)?;
        }
        if self.options.retry_untestable {
            self.record(Event::Retry)?;
        }
        match self.history.asked_for.map(|index| self.labels[index].clone()) {
            Some(version) if self.options.skip => {
                self.record(Event::Untestable { version, reason: "will not install".into() })
            }
            Some(version) => self.record(Event::Switched { version }),
            None if self.options.skip => Err(Error::usage("--skip: no version has been asked for")),
            None => Ok(()),
        }
    }

    /// Records what became of the step that the last cuprobe did not finish.
    fn account_for(&mut self, flight: InFlight) -> Result<()> {
        let version = self.labels[flight.index].clone();
        let now = self.machine()?.system();
        let machine_down = flight.boot_id.is_some() && now.boot_id.is_some() && flight.boot_id != now.boot_id;
        let wanted = self.driver_versions[flight.index].zip(now.module_version);
        let is_loaded = wanted.is_some_and(|(wanted, loaded)| verify::is_release_of(wanted, &loaded));
        if !flight.is_run && machine_down && is_loaded {
            // The hook rebooted this machine, and running it again might never end.
            self.testbed.installed = Some(flight.index);
            return self.record(Event::Switched { version });
        }
        let step = if flight.is_run { "a run of" } else { "the switch to" };
        let cause = if machine_down { "the machine went down" } else { "cuprobe was stopped" };
        console::say(&format!("LOST {cause} during {step} {version}"));
        self.record(Event::Lost { version, machine_down })
    }

    fn go_on(&mut self) -> Result<Exit> {
        // The version being worked on, and its progress line once the runs have begun.
        let mut batch = None;
        loop {
            let versions: Vec<_> = self.history.tallies.iter().map(|tally| tally.counts).collect();
            let end_runs = self.options.end_runs.get().into();
            let search =
                Search { versions: &versions, end_runs, failure_is_given: self.options.bad.is_some() };
            let step = search.next(self.history.switched_to);
            if let Some((index, progress)) = batch.take_if(|(index, _)| step != Step::Run(*index)) {
                drop(progress);
                self.report_batch(index);
            }
            let index = match step {
                Step::Run(index) => index,
                Step::Done(answer) => {
                    let (page, exit) = answer::conclude(self.labels, &self.history, &answer);
                    console::say(&page);
                    return Ok(exit);
                }
            };
            if self.options.manual && self.history.switched_to != Some(index) {
                drop(batch);
                return self.ask_for(index);
            }
            if self.options.switch.is_some() && self.testbed.installed != Some(index) {
                batch = Some((index, None));
                self.switch_to(index)?;
            } else if self.history.switched_to != Some(index) {
                self.record(Event::Switched { version: self.labels[index].clone() })?;
            } else if !self.testbed.is_connected() {
                // A step of its own, since a guest that has rebooted needs the switch again.
                batch = Some((index, None));
                self.machine()?;
            } else {
                let counts = versions[index];
                let message = format!("{}: {} bad, {} clean", self.labels[index], counts.bad, counts.clean);
                let (_, progress) = batch.get_or_insert((index, None));
                progress.get_or_insert_with(|| console::progress("")).set_message(message);
                self.run(index)?;
            }
        }
    }

    fn report_batch(&self, index: usize) {
        let tally = &self.history.tallies[index];
        let (label, standing) = (text::quote(&self.labels[index]), answer::standing(tally));
        console::say(format!("TESTED {label} {standing} {}", tally.note).trim_end());
    }

    fn ask_for(&mut self, index: usize) -> Result<Exit> {
        let version = self.labels[index].clone();
        let reminder = match self.history.tallies[index].had_wrong_driver {
            true => "The DRIVER line shows another version; is the old module still loaded?\n",
            false => "",
        };
        let sentence = format!(
            "{reminder}Install {version} and run this command again. If it will not install, add --skip."
        );
        // Shown before it is recorded, so that no install is assumed that was never asked for.
        self.show_page(&sentence, &format!("install={}", text::quote(&version)));
        self.record(Event::Asked { version })?;
        Ok(Exit::AwaitingInstall)
    }

    fn machine(&mut self) -> Result<&mut Machine> {
        let has_answered = self.history.runs > 0 || (self.options.installs() && self.history.switches > 0);
        self.testbed.machine(has_answered)
    }

    fn switch_to(&mut self, index: usize) -> Result<()> {
        let version = self.labels[index].clone();
        // A hook that fails because the guest is down says nothing about the version.
        self.machine()?;
        self.testbed.disconnect();
        self.testbed.installed = None;
        console::say(&format!("SWITCH {}", text::quote(&version)));
        self.record(Event::Switching { version: version.clone(), boot_id: self.testbed.boot_id() })?;
        let hook = self.options.switch.as_deref().unwrap_or_default();
        let status = run_hook(hook, &version)?;
        interruption::check()?;
        let is_same_program = !text::first_word(hook).contains("{}");
        if matches!(status.code(), Some(126 | 127)) && is_same_program && self.history.switches == 1 {
            self.record(Event::Cancelled)?;
            return Err(Error::usage(format!(
                "the --switch command could not be started ({status})\n{IF_NO_TYPO}"
            )));
        }
        let may_be_a_reboot = self.options.ssh.is_some() && status.code() == Some(SSH_LOST_CONNECTION);
        let is_installed = match status.success() || may_be_a_reboot {
            true => self.testbed.await_reboot()? || status.success(),
            false => false,
        };
        if !is_installed {
            return self
                .record(Event::Untestable { version, reason: format!("will not install ({status})") });
        }
        self.testbed.installed = Some(index);
        self.record(Event::Switched { version })
    }

    fn invocation(&self, label: &str) -> Invocation {
        let mut args = placeholder::fill(self.command, label);
        let program = Program::find(&args.remove(0));
        let is_by_name = program.is_ours && program.word == *program.name();
        if is_by_name && !has_flag(&args, "--fail-fast") {
            // The first mismatch sets the verdict, so the rest of the run would only cost time.
            args.push("--fail-fast".into());
        }
        program.pass_timeout(&mut args, self.timeout);
        let env = vec![(placeholder::VARIABLE.into(), label.into())];
        Invocation { program, args, env, deadline: self.timeout.unwrap_or(DEFAULT_TIMEOUT).0 }
    }

    fn run(&mut self, index: usize) -> Result<()> {
        let version = self.labels[index].clone();
        let call = self.invocation(&version);
        self.record(Event::Running { version: version.clone(), boot_id: self.testbed.boot_id() })?;
        let mut matched = false;
        let bad = self.options.bad.as_deref();
        let mut watch = |line: &str| matched |= bad.is_some_and(|text| line.contains(text));
        let judgement = self.machine()?.run(&call, &mut watch)?;
        watch(&judgement.signature.to_string());
        if judgement.lost_the_guest() {
            self.testbed.disconnect();
        }
        if judgement.signature.kind() == GUEST_LOST && !matched {
            console::say(&format!("LOST the guest vanished during a run of {version}"));
            return self.record(Event::Lost { version, machine_down: true });
        }
        // An install can leave the loader without a library, but seldom takes the program away.
        let is_absent = judgement.signature.kind() == NOT_STARTED
            && !placeholder::is_in(&self.command[0])
            && !(self.options.installs() && matches!(judgement.ending, Ending::Exited(_)));
        let is_a_typo = judgement.signature.kind() == BAD_USAGE || is_absent;
        if is_a_typo && self.history.runs == 1 {
            self.record(Event::Cancelled)?;
            return Err(Error::usage(format!(
                "the command did not run:\n{}\n{IF_NO_TYPO}",
                judgement.diagnosis.join("\n")
            )));
        }
        self.explain(&version, &judgement);
        let run = self.journal_entry(index, judgement, matched);
        let unkillable = run.unkillable;
        self.record(Event::Ran { version, run })?;
        match unkillable {
            true => Err(Error::CannotTest("a process that cannot be killed holds the GPU; reboot".into())),
            false => Ok(()),
        }
    }

    /// A mistake in the command looks like any other failure, until its output is seen.
    fn explain(&mut self, version: &str, judgement: &Judgement) {
        let Judgement { signature, diagnosis, .. } = judgement;
        let word = signature.kind().to_owned();
        if !diagnosis.is_empty() && !self.explained.contains(&word) {
            self.explained.push(word);
            console::warn(&format!("{version}: {signature}\n  {}", diagnosis.join("\n  ")));
        }
    }

    fn journal_entry(&self, index: usize, judgement: Judgement, matched: bool) -> Run {
        let Judgement { status, signature, transcript, .. } = judgement;
        let default = if self.options.installs() { Verify::Both } else { Verify::Library };
        let verify = self.options.verify.unwrap_or(default);
        let wrong_driver = (self.driver_versions[index].zip(transcript.driver.as_ref()))
            .and_then(|(wanted, driver)| verify::contradiction(wanted, driver, verify));
        let (unkillable, seed, driver) = (transcript.unkillable, transcript.seed, transcript.driver);
        Run { status, signature, matched, unkillable, seed, driver, wrong_driver }
    }
}

/// The hook keeps the terminal, since an installer may ask for a password, and has no deadline.
fn run_hook(hook: &str, label: &str) -> Result<ExitStatus> {
    let is_one_word = !hook.contains(char::is_whitespace) && !hook.contains("{}");
    let hook = if is_one_word { format!("{hook} {{}}") } else { hook.into() };
    let mut shell = process::tied_command("sh");
    shell.arg("-c").arg(placeholder::shell_script(hook.as_ref())).args(["sh", label]);
    shell.env(placeholder::VARIABLE, label).stdout(std::io::stderr());
    process::wait_for(&mut shell)
}

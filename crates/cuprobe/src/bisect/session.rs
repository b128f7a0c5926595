//! Carries a search out: switches, runs, and records each step before it is taken.

use super::bug::Bug;
use super::command::Command;
use super::history::{History, InFlight};
use super::journal::{Event, Journal};
use super::options::Options;
use super::search::Step;
use super::survey::{Next, Survey};
use super::testbed::Testbed;
use super::{answer, hook, verify};
use crate::cli::{console, text};
use crate::error::{Error, Exit, Result};
use crate::judge::{CaseJudgement, Judgement};
use crate::machine::Machine;
use crate::machine::process::Ending;
use crate::result::OWN_RESULT;
use crate::result::signature::{BAD_USAGE, GUEST_LOST, NOT_STARTED};
use indicatif::ProgressBar;

/// What ssh exits with when the other side goes away, as it does in `ssh guest reboot`.
const SSH_LOST_CONNECTION: i32 = 255;
/// The search stops after losing the link in this many runs in a row.
const MOST_CUT_OFF_RUNS: u32 = 3;
const IF_NO_TYPO: &str = "If this version alone is at fault, run the same command again.";

pub struct Session<'a> {
    options: &'a Options,
    command: Command<'a>,
    labels: &'a [String],
    journal: Journal,
    history: History,
    testbed: Testbed<'a>,
    /// The first words of the signatures whose diagnosis has been shown.
    explained: Vec<String>,
    cut_off_runs: u32,
}

impl<'a> Session<'a> {
    /// Starts the state file, or reads back what it holds.
    pub fn open(options: &'a Options, command: Command<'a>, testbed: Testbed<'a>) -> Result<Self> {
        let identity = command.identity;
        let mut history = History::new(identity);
        let journal = Journal::open(&options.state, identity, |event| history.apply(event))?;
        Ok(Self {
            options,
            command,
            labels: &identity.versions,
            journal,
            history,
            testbed,
            explained: Vec::new(),
            cut_off_runs: 0,
        })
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
        hook::await_earlier(&self.options.state, self.options.wait)?;
        if let Some(bug) = self.history.followed.last() {
            self.announce(bug);
        }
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
        let wanted = self.command.driver_versions[flight.index].zip(now.module_version);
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
        let mut batch: Option<(usize, Option<ProgressBar>)> = None;
        loop {
            let end_runs = self.options.end_runs.get().into();
            let step = match (Survey { history: &self.history, labels: self.labels, end_runs }).next() {
                Next::Step(step) => step,
                Next::Follow(bug, other_cases) => {
                    if let Some((_, progress)) = &mut batch {
                        *progress = None;
                    }
                    self.announce(&bug);
                    if !other_cases.is_empty() {
                        let names = text::shorten(&other_cases.join(" "), 300);
                        console::say(&format!("NOTE the ends also differ in {names}"));
                    }
                    self.record(Event::Following(bug))?;
                    continue;
                }
            };
            if let Some((index, progress)) = batch.take_if(|(index, _)| step != Step::Run(*index)) {
                drop(progress);
                self.report_batch(index);
            }
            let index = match step {
                Step::Run(index) => index,
                Step::Done(answer) => {
                    let (page, exit) = answer::conclude(self.command.identity, &self.history, &answer);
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
                let counts = self.history.tallies[index].counts;
                let message = format!("{}: {} bad, {} clean", self.labels[index], counts.bad, counts.clean);
                let (_, progress) = batch.get_or_insert((index, None));
                progress.get_or_insert_with(|| console::progress("")).set_message(message);
                self.run(index)?;
            }
        }
    }

    fn announce(&self, bug: &Bug) {
        let what = match &self.options.bad {
            Some(wanted) => format!("output with {}", text::quote(wanted)),
            None => bug.kind.to_string(),
        };
        console::say(&format!("FOLLOWING {}: {what}", bug.subject()));
    }

    fn report_batch(&self, index: usize) {
        let tally = &self.history.tallies[index];
        let (label, standing) = (text::quote(&self.labels[index]), tally.standing().word());
        console::say(format!("TESTED {label} {standing} {}", tally.note()).trim_end());
    }

    fn ask_for(&mut self, index: usize) -> Result<Exit> {
        let version = self.labels[index].clone();
        let reminder = match self.history.evidence[index].wrong_drivers > 0 {
            true => "The DRIVER line shows another version; is the old module still loaded?\n",
            false => "",
        };
        let sentence = format!(
            "{reminder}Install {version} and run this command again. If it will not install, add --skip."
        );
        // Shown before it is recorded, so that no install is assumed that was never asked for.
        self.show_page(&sentence, &format!("install={}", text::quote(&version)));
        console::check()?;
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
        self.record(Event::Switching { version: version.clone(), boot_id: self.testbed.boot_id.clone() })?;
        let hook = self.options.switch.as_deref().unwrap_or_default();
        let Some(status) = hook::run(hook, &version, &self.options.state, self.options.switch_timeout)?
        else {
            self.record(Event::Lost { version, machine_down: false })?;
            return Err(Error::CannotTest(
                "the --switch command did not end in time (--switch-timeout)".into(),
            ));
        };
        let is_same_program = !text::first_word(hook).contains("{}");
        if matches!(status.code(), Some(126 | 127)) && is_same_program && self.history.switches == 1 {
            self.record(Event::Cancelled)?;
            return Err(Error::usage(format!(
                "the --switch command could not be started ({status})\n{IF_NO_TYPO}"
            )));
        }
        let may_be_a_reboot = self.testbed.is_a_guest() && status.code() == Some(SSH_LOST_CONNECTION);
        let is_installed = if status.success() {
            self.testbed.await_reboot()?;
            true
        } else {
            may_be_a_reboot && self.testbed.await_reboot()?
        };
        if !is_installed {
            return self
                .record(Event::Untestable { version, reason: format!("will not install ({status})") });
        }
        self.testbed.installed = Some(index);
        self.record(Event::Switched { version })
    }

    fn run(&mut self, index: usize) -> Result<()> {
        let version = self.labels[index].clone();
        let call = match self.command.invocation(index) {
            // This version's probe lacks the case.
            Err(Error::Usage(reason)) if self.command.program_varies() => {
                return self.record(Event::Untestable { version, reason: text::shorten(&reason, 100) });
            }
            call => call?,
        };
        self.record(Event::Running { version: version.clone(), boot_id: self.testbed.boot_id.clone() })?;
        let mut matched = false;
        let bad = self.options.bad.as_deref();
        let mut watch = |line: &str| matched |= bad.is_some_and(|text| line.contains(text));
        let judgement = self.machine()?.run(&call, &mut watch)?;
        watch(&judgement.whole.signature.to_string());
        if judgement.is_disconnected() {
            self.testbed.disconnect();
        }
        if judgement.only_lost_the_link() {
            return self.discard_run(&format!("a run of {version} {}", judgement.ending));
        }
        self.cut_off_runs = 0;
        if judgement.whole.signature.kind() == GUEST_LOST && !matched {
            console::say(&format!("LOST the guest vanished during a run of {version}"));
            return self.record(Event::Lost { version, machine_down: true });
        }
        // After an install, exit 127 may be a library that this version lacks. A program that is not there
        // at all is more likely a typo.
        let is_absent = judgement.whole.signature.kind() == NOT_STARTED
            && !self.command.program_varies()
            && !(self.options.installs() && matches!(judgement.ending, Ending::Exited(_)));
        let is_a_typo = judgement.whole.signature.kind() == BAD_USAGE || is_absent;
        if is_a_typo && self.history.runs == 1 {
            self.record(Event::Cancelled)?;
            return Err(Error::usage(format!(
                "the command did not run:\n{}\n{IF_NO_TYPO}",
                judgement.whole.diagnosis.join("\n")
            )));
        }
        self.explain(&version, &judgement);
        let run = self.command.journal_entry(index, judgement, matched);
        let unkillable = run.unkillable;
        self.record(Event::Ran { version, run })?;
        match unkillable {
            true => Err(Error::CannotTest("a process that cannot be killed holds the GPU; reboot".into())),
            false => Ok(()),
        }
    }

    /// A connection that fails says nothing about the version.
    fn discard_run(&mut self, why: &str) -> Result<()> {
        self.record(Event::Cancelled)?;
        self.cut_off_runs += 1;
        if self.cut_off_runs == MOST_CUT_OFF_RUNS {
            return Err(Error::CannotTest(format!("the connection keeps failing: {why}")));
        }
        console::warn(&format!("{why}; trying again"));
        Ok(())
    }

    /// Prints the diagnosis of the first failure of each kind, so that a mistake in the command shows early.
    fn explain(&mut self, version: &str, judgement: &Judgement) {
        for CaseJudgement { name, status, signature, diagnosis, .. } in &judgement.cases {
            let word = signature.kind().to_owned();
            let is_worth_showing = !diagnosis.is_empty() && (status.is_problem() || name == OWN_RESULT);
            if is_worth_showing && !self.explained.contains(&word) {
                self.explained.push(word);
                let case = if name == OWN_RESULT { String::new() } else { format!("{name}: ") };
                console::warn(&format!("{version}: {case}{signature}\n  {}", diagnosis.join("\n  ")));
            }
        }
    }
}

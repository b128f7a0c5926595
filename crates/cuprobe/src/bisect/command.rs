//! The command under test: how it is run for a version, and what is recorded of the run.

use super::journal::Identity;
use super::options::Options;
use super::placeholder;
use super::run::{CaseRun, Run};
use super::verify::{self, Verify};
use crate::cli::seconds::{self, DEFAULT_TIMEOUT};
use crate::cli::select::Selection;
use crate::error::Result;
use crate::judge::{CaseJudgement, Judgement};
use crate::machine::Invocation;
use crate::machine::program::{KNOWN, Program, limit_on_hangs};
use std::{ffi::OsString, time::Duration};

pub struct Command<'a> {
    words: &'a [OsString],
    pub identity: &'a Identity,
    timeout: Option<Duration>,
    verify: Verify,
    /// The driver version that each label names, if it does.
    pub driver_versions: Vec<Option<&'a str>>,
}

impl<'a> Command<'a> {
    pub fn new(words: &'a [OsString], options: &Options, identity: &'a Identity) -> Result<Self> {
        let timeout = seconds::timeout(options.timeout)?;
        let verify =
            options.verify.unwrap_or(if options.installs() { Verify::Both } else { Verify::Library });
        let driver_versions = verify::driver_versions(&identity.versions);
        let command = Self { words, identity, timeout, verify, driver_versions };
        // Refuse an unknown probe or case now, before a switch is spent on it.
        if let Some(name) = words[0].to_str().filter(|name| KNOWN.contains(name)) {
            Program::named(name)?;
        } else if !command.program_varies() {
            Selection::of_command(&words[0])?;
        }
        Ok(command)
    }

    /// Whether each version has a program of its own.
    pub fn program_varies(&self) -> bool {
        placeholder::is_in(&self.words[0])
    }

    pub fn invocation(&self, index: usize) -> Result<Invocation> {
        let label = &self.identity.versions[index];
        let words = placeholder::fill(self.words, label);
        let selection = Selection::of_command(&words[0])?;
        let mut args = [&selection.flags(), &words[1..]].concat();
        let program = selection.program;
        let mut env = vec![(placeholder::VARIABLE.into(), label.clone())];
        if program.is_ours && program.word == *program.name() {
            if program.must_fail_fast() {
                program.pass_fail_fast(&mut args);
            }
            env.push(limit_on_hangs());
        }
        program.pass_timeout(&mut args, self.timeout);
        let deadline = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        Ok(Invocation { program, args, env, deadline, pauses_on_failure: false })
    }

    /// `matched` says whether the text of `--bad` was seen.
    pub fn journal_entry(&self, index: usize, judgement: Judgement, matched: bool) -> Run {
        let Judgement { whole: CaseJudgement { status, signature, .. }, facts, cases, .. } = judgement;
        let wrong_driver = (self.driver_versions[index].zip(facts.driver.as_ref()))
            .and_then(|(wanted, driver)| verify::contradiction(wanted, driver, self.verify));
        let has_cases = cases.len() > 1 || !cases[0].is_own();
        Run {
            status,
            signature,
            matched,
            unkillable: facts.unkillable,
            seed: facts.seed,
            driver: facts.driver,
            wrong_driver,
            probe: facts.probe,
            cases: if has_cases {
                cases.into_iter().map(|case| self.case_entry(case)).collect()
            } else {
                Vec::new()
            },
        }
    }

    fn case_entry(&self, CaseJudgement { name, status, signature, diagnosis, .. }: CaseJudgement) -> CaseRun {
        let case_line = format!("CASE {name} FAIL {signature}");
        let has_text = |text: &String| diagnosis.iter().chain([&case_line]).any(|line| line.contains(text));
        let matched = status.is_problem() && self.identity.bad.as_ref().is_some_and(has_text);
        CaseRun { name, status, signature, matched }
    }
}

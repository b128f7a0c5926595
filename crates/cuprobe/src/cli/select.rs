//! Turns `probe`, `probe/case` and patterns into programs, and into the flags that choose their cases.

use crate::cli::seconds::DEFAULT_TIMEOUT;
use crate::error::{Error, Result};
use crate::machine::process::{self, Ending, Job, Stream};
use crate::machine::program::{KNOWN, Program, SEARCHER, THROUGH_RUNTIME};
use crate::result::{Pattern, full_name};
use probe_core::contract::is_banner;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const MOST_LISTED_CASES: usize = 10_000;

/// A program, and which of its cases are to run.
#[derive(Clone)]
pub struct Selection {
    pub program: Program,
    /// The CUDA runtime that it tests in place of libcuda.
    pub libcudart: Option<String>,
    /// `None` while all are to run, and the probe has not been asked for their names.
    cases: Option<Cases>,
}

#[derive(Clone, Default)]
struct Cases {
    all: Vec<String>,
    chosen: Vec<String>,
    /// Whether these are a port's extra cases. A port has no `--case`, so the unwanted ones get `--omit`.
    are_extras: bool,
}

impl Selection {
    pub fn whole(program: Program) -> Self {
        Self { program, libcudart: None, cases: None }
    }

    /// The same program and runtime, for something other than its cases.
    pub fn with_no_cases_chosen(&self) -> Self {
        Self { cases: None, ..self.clone() }
    }

    /// The first word of a command: a program, or `probe/case`.
    pub fn of_command(word: &OsStr) -> Result<Self> {
        let program = Program::find(word);
        let parts = word.to_str().and_then(|word| word.rsplit_once('/')).filter(|_| program.file.is_none());
        let Some((probe, case)) = parts else {
            return Ok(Self::whole(program));
        };
        let probe =
            if KNOWN.contains(&probe) { Program::named(probe)? } else { Program::find(probe.as_ref()) };
        if !probe.is_ours {
            return Ok(Self::whole(program));
        }
        Self::whole(probe).with_cases(case, word)
    }

    /// What a word stands for under `--libcudart`: the one probe that takes that flag, or some of its cases.
    pub fn through_runtime(word: &str, libcudart: &str) -> Result<Self> {
        let parts = word.rsplit_once('/').filter(|_| !Path::new(word).is_file());
        let probe = parts.map_or(word, |(probe, _)| probe);
        let program = Program::named(if probe == THROUGH_RUNTIME { SEARCHER } else { probe }).ok();
        let Some(program) = program.filter(|program| program.is_ours && program.name() == SEARCHER) else {
            return Err(Error::usage(format!(
                "--libcudart needs {SEARCHER} beside cuprobe, and runs nothing else; {word} cannot take it"
            )));
        };
        let selection = Self { libcudart: Some(libcudart.into()), ..Self::whole(program) };
        match parts {
            Some((_, case)) => selection.with_cases(case, word.as_ref()),
            None => Ok(selection),
        }
    }

    /// `word` is where the user has written the pattern.
    fn with_cases(mut self, pattern: &str, word: &OsStr) -> Result<Self> {
        let pattern = Pattern::new(pattern);
        self.keep_cases(|name| pattern.matches(name))?;
        if !self.chosen_cases().is_empty() {
            return Ok(self);
        }
        let (word, name) = (word.display(), self.program.name());
        Err(Error::usage(match self.all_cases() {
            [] => format!("{word}: {name} lists no cases"),
            all => format!("{word} matches no case; those of {name} are {}", all.join(" ")),
        }))
    }

    /// What a word stands for among the arguments of `run`.
    pub fn of_word(word: &str) -> Result<Vec<Self>> {
        let selection = Self::of_command(word.as_ref())?;
        let pattern = Pattern::new(word);
        if selection.program.file.is_some() {
            return Ok(vec![selection]);
        }
        let mut found = Vec::new();
        for &probe in KNOWN {
            let Ok(mut selection) = Program::named(probe).map(Self::whole) else { continue };
            if !pattern.matches(probe) && (pattern.has_wildcard() || pattern.names_probe(probe)) {
                selection.keep_cases(|case| pattern.matches(&full_name(probe, case)))?;
            }
            if pattern.matches(probe) || !selection.chosen_cases().is_empty() {
                found.push(selection);
            }
        }
        if found.is_empty() && !pattern.has_wildcard() {
            // `named` gives the error for a word that is no probe.
            found.push(Self::whole(Program::named(word)?));
        } else if found.is_empty() {
            return Err(Error::usage(format!("{word} matches no probe beside cuprobe, and no case of one")));
        }
        Ok(found)
    }

    /// Adds the cases that another word chose of the same program.
    pub fn add(&mut self, other: Self) {
        match (&mut self.cases, other.cases) {
            (Some(ours), Some(theirs)) => ours.chosen.extend(theirs.chosen),
            _ => self.cases = None,
        }
    }

    /// Narrows the choice, and returns the cases that this drops.
    pub fn keep_cases(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let cases = match &mut self.cases {
            Some(cases) => cases,
            None => self.cases.insert(list_cases(&self.program, self.libcudart.as_deref())?),
        };
        let dropped = cases.all.iter().filter(|case| cases.chosen.contains(case) && !is_wanted(case));
        let dropped = dropped.cloned().collect();
        cases.chosen.retain(|case| is_wanted(case));
        Ok(dropped)
    }

    /// Empty if the probe has not been asked.
    pub fn all_cases(&self) -> &[String] {
        self.cases.as_ref().map_or(&[], |cases| &cases.all)
    }

    /// Asks a compiled probe for its cases. A script is not asked, since it may ignore the flag and do its work.
    pub fn learn_cases(&mut self) {
        if self.cases.is_none() && self.program.is_ours && !self.program.is_a_script() {
            // A probe that cannot start here says so when it is run.
            self.cases = list_cases(&self.program, self.libcudart.as_deref()).ok();
        }
    }

    /// Empty if the probe has not been asked.
    pub fn chosen_cases(&self) -> &[String] {
        self.cases.as_ref().map_or(&[], |cases| &cases.chosen)
    }

    /// Whether the probe is known to have cases that `--case` can choose.
    pub fn has_table(&self) -> bool {
        self.cases.as_ref().is_some_and(|cases| !cases.are_extras && !cases.all.is_empty())
    }

    pub fn has_nothing_to_run(&self) -> bool {
        self.cases
            .as_ref()
            .is_some_and(|cases| !cases.are_extras && !cases.all.is_empty() && cases.chosen.is_empty())
    }

    pub fn flags(&self) -> Vec<OsString> {
        let Some(Cases { all, chosen, are_extras }) = &self.cases else { return Vec::new() };
        let (wanted, unwanted): (Vec<_>, Vec<_>) = all.iter().partition(|case| chosen.contains(case));
        if unwanted.is_empty() {
            Vec::new()
        } else if *are_extras {
            flag_for_each("--omit", unwanted)
        } else {
            flag_for_each("--case", wanted)
        }
    }
}

pub fn flag_for_each<'a>(flag: &str, cases: impl IntoIterator<Item = &'a String>) -> Vec<OsString> {
    cases.into_iter().flat_map(|case| [flag.into(), case.into()]).collect()
}

/// Asks the probe on this side, even if it is to run in a guest, so that a typo costs no connection.
fn list_cases(program: &Program, libcudart: Option<&str>) -> Result<Cases> {
    if program.is_ours {
        for (flag, are_extras) in [("--list", false), ("--list-extras", true)] {
            if let Some(all) = ask_for_list(program, flag, libcudart)? {
                return Ok(Cases { chosen: all.clone(), all, are_extras });
            }
        }
    }
    Ok(Cases::default())
}

/// `None` if the probe does not know the flag.
fn ask_for_list(program: &Program, flag: &str, libcudart: Option<&str>) -> Result<Option<Vec<String>>> {
    // A runtime brings more cases. The probe does not load it to list them.
    let flags = libcudart.into_iter().flat_map(|name| ["--libcudart", name]).chain([flag]);
    let mut job = Job::new(program.local_path(), flags, DEFAULT_TIMEOUT);
    // What a preloaded layer prints must not be taken for a name.
    job.env.push(("LD_PRELOAD".into(), String::new()));
    let (mut lines, mut complaints) = (Vec::new(), Vec::new());
    let ending = process::execute(&job, &mut |line, stream| {
        let list = if stream == Stream::Output { &mut lines } else { &mut complaints };
        if list.len() < MOST_LISTED_CASES {
            list.push(line.to_owned());
        }
    })?;
    match ending {
        // A script has dropped the flag, and run its probe.
        Ending::Exited(_) if lines.iter().any(|line| is_banner(line)) => Ok(None),
        // A line of several words is no name.
        Ending::Exited(0) => Ok(Some(lines.into_iter().filter(|line| !line.contains(' ')).collect())),
        Ending::Exited(2) => Ok(None),
        _ => Err(Error::CannotTest(format!(
            "`{} {flag}` {ending}\n{}",
            program.name(),
            [lines, complaints].concat().join("\n")
        ))),
    }
}

//! The result files of a run.

use super::junit;
use super::options::Options;
use crate::cli::console;
use crate::error::{Error, Result};
use crate::files::output::Output;
use crate::files::{self, Destination};
use crate::report::{self, Report};
use std::path::{Path, PathBuf};
use std::{fs, io};

type Render = fn(&Report) -> io::Result<Vec<u8>>;

pub struct SavedFiles {
    outputs: Vec<(Output, Render)>,
    /// Whether one of the files is standard output. The summary then goes to standard error.
    take_standard_output: bool,
    /// The JSON file and what it held before this run.
    earlier_json: Option<(PathBuf, Vec<u8>)>,
    has_warned: bool,
}

impl SavedFiles {
    /// `expectations` is where `--write-expect` is to write.
    pub fn claim(options: &Options, expectations: Option<&Destination>) -> Result<Self> {
        let mut outputs: Vec<(Output, Render)> = Vec::new();
        if let Some(path) = &options.json {
            outputs.push((Output::new(path, &format!("\"{}\"", report::FORMAT))?, json));
        }
        if let Some(path) = &options.junit {
            outputs.push((Output::new(path, junit::MARK)?, junit::render));
        }
        let all: Vec<_> = outputs.iter().map(|(output, _)| &output.destination).chain(expectations).collect();
        if (1..all.len()).any(|index| all[..index].contains(&all[index])) {
            return Err(Error::usage("two of --json, --junit and --write-expect name the same file"));
        }
        let take_standard_output = all.contains(&&Destination::StandardOutput);
        for (output, _) in &mut outputs {
            output.lock()?;
        }
        let earlier_json =
            match outputs.first().filter(|_| options.json.is_some()).map(|(json, _)| &json.destination) {
                Some(Destination::File(path)) => {
                    fs::read(path).ok().filter(|held| !held.is_empty()).map(|held| (path.clone(), held))
                }
                _ => None,
            };
        Ok(Self { outputs, take_standard_output, earlier_json, has_warned: false })
    }

    /// For a run in which a probe refused its arguments, and nothing was tested.
    pub fn restore_earlier_json(&mut self) {
        if let Some((path, content)) = self.earlier_json.take() {
            let _ = files::replace(&path, &content);
        }
    }

    pub fn warn_once(&mut self, warning: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            console::warn(warning);
        }
    }

    /// What prints the lines that are for people.
    pub fn console(&self) -> fn(&str) {
        if self.take_standard_output { console::say_on_standard_error } else { console::say }
    }

    /// Tries each file even if another fails, so that none is left with an older result.
    pub fn save(&mut self, report: &Report) -> Result<()> {
        let mut outcome = Ok(());
        for (output, render) in &mut self.outputs {
            let saved = output.save(&render(report)?, report.exit.is_some());
            outcome = outcome.and(saved);
        }
        outcome
    }
}

/// Puts the error of a run that never began into its JUnit file, where CI would otherwise show the last result.
pub fn show_refusal(junit: &Path, error: &Error) -> Result<()> {
    let mut output = Output::new(junit, junit::MARK)?;
    output.lock()?;
    let mut report = Report::new(None, None, None);
    report.stopped = Some(error.to_string());
    report.exit = Some(error.exit() as u8);
    output.save(&junit::render(&report)?, true)
}

fn json(report: &Report) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(report)? + "\n").into())
}

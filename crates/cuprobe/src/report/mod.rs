//! The result file. Fields may be added within a format version; none is removed or redefined.

mod console_log;
mod findings;
mod results;

use crate::error::{Error, Result};
use crate::files::{self, secrets};
use crate::machine::system::System;
use crate::result::{Status, full_name};
pub use findings::{NOTE_ON_ALONE, findings};
pub use results::{CaseResult, Outcome, Outcomes, ProbeResult};
use serde::{Deserialize, Serialize};
use std::path::Path;

pub const CUPROBE_VERSION: &str = env!("CARGO_PKG_VERSION");
pub const FORMAT: &str = "cuprobe-run";
const FORMAT_VERSION: u32 = 1;
const LARGEST_FILE_MIB: u64 = 64;

/// The first two fields of every file that cuprobe reads back.
#[derive(Deserialize)]
pub struct Stamp {
    pub format: String,
    pub format_version: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    format: String,
    format_version: u32,
    pub cuprobe: String,
    pub label: Option<String>,
    pub started_unix: u64,
    pub ssh: Option<String>,
    /// Only whether it was given.
    #[serde(default)]
    pub via: Option<String>,
    pub system: System,
    /// `None` until the run has ended.
    pub exit: Option<u8>,
    /// The probe in flight when the file was written.
    pub running: Option<Running>,
    /// Why the rest was not run.
    pub stopped: Option<String>,
    /// Under `--expect`.
    #[serde(default)]
    pub expect: Option<Expected>,
    /// Under `--for`.
    #[serde(default)]
    pub soak: Option<Soak>,
    pub results: Vec<ProbeResult>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Soak {
    pub planned_seconds: u64,
    pub seconds: u64,
    /// Completed rounds only.
    pub rounds: u64,
    /// How often the guest or the connection was lost.
    pub dropouts: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub probe: String,
    pub device: u32,
}

/// How a run stands against an expectations file.
#[derive(Default, Serialize, Deserialize)]
pub struct Expected {
    pub file: String,
    pub unexpected: Vec<Unexpected>,
}

#[derive(Serialize, Deserialize)]
pub struct Unexpected {
    /// `probe/case`, or `probe`.
    pub name: String,
    /// As in `new failure`.
    pub what: String,
}

impl Report {
    pub fn new(label: Option<String>, ssh: Option<String>, via: Option<String>) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            format: FORMAT.into(),
            format_version: FORMAT_VERSION,
            cuprobe: CUPROBE_VERSION.into(),
            label,
            started_unix: now.as_secs(),
            ssh,
            via: via.map(|_| secrets::HIDDEN.into()),
            ..Self::default()
        }
    }

    /// From a result file, or from the log of a console on which probes ran.
    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path, LARGEST_FILE_MIB)?;
        if !text.trim_start().starts_with('{')
            && let Some(report) = console_log::read(&text).map_err(|problem| Error::file(path, problem))?
        {
            return Ok(report);
        }
        let unreadable = |error: serde_json::Error| {
            let problem = match error.is_eof() {
                true => "the file is cut short".into(),
                false => {
                    format!("not a result of `cuprobe run --json` ({error}), nor a log with a PROBE line")
                }
            };
            Error::line(path, error.line().max(1), problem)
        };
        let line_of = |key| text.lines().position(|line| line.contains(key)).unwrap_or(0) + 1;
        let stamp: Stamp = serde_json::from_str(&text).map_err(unreadable)?;
        if stamp.format != FORMAT {
            let problem = format!("the format is {:?}, not {FORMAT:?}", stamp.format);
            return Err(Error::line(path, line_of("\"format\""), problem));
        }
        if stamp.format_version != FORMAT_VERSION {
            let problem = format!("format version {} needs a newer cuprobe", stamp.format_version);
            return Err(Error::line(path, line_of("\"format_version\""), problem));
        }
        let mut report: Self = serde_json::from_str(&text).map_err(unreadable)?;
        report.hide_secrets();
        Ok(report)
    }

    /// A stored file may hold some, which must not reach a bug report.
    fn hide_secrets(&mut self) {
        secrets::hide_values(&mut self.system.variables);
        let Some(via) = &self.via else { return };
        self.stopped = self.stopped.as_deref().map(|why| secrets::without_via(why, via));
        for result in &mut self.results {
            let of_cases = result.cases.iter_mut().map(|case| &mut case.outcomes);
            for outcome in of_cases.chain([&mut result.outcomes]).flat_map(Outcomes::iter_mut) {
                outcome.replay = secrets::without_via(&outcome.replay, via);
            }
        }
    }

    /// Why the run never got into its guest, if it did not.
    pub fn why_not_reached(&self) -> Option<&str> {
        self.stopped
            .as_deref()
            .filter(|_| self.system.kernel.is_none() && self.ssh.as_ref().or(self.via.as_ref()).is_some())
    }

    pub fn has_whole_soak_round(&self) -> bool {
        self.soak.as_ref().is_some_and(|soak| soak.rounds > 0)
    }

    /// How many runs of a probe have passed.
    pub fn passes(&self) -> u64 {
        let outcomes = self.results.iter().flat_map(|result| result.outcomes.iter());
        outcomes
            .filter(|outcome| outcome.status == Status::Pass)
            .map(|outcome| u64::from(outcome.count))
            .sum()
    }

    pub fn is_running(&self, result: &ProbeResult) -> bool {
        (self.running.as_ref()).is_some_and(|now| now.probe == result.probe && now.device == result.device)
    }

    /// What is unexpected about this result, if an expectations file was given.
    pub fn unexpected(&self, result: &ProbeResult, case: &CaseResult) -> Option<&Unexpected> {
        let name = full_name(&result.probe, &case.name);
        self.expect.as_ref()?.unexpected.iter().find(|unexpected| unexpected.name == name)
    }

    pub fn is_known_failure(&self, result: &ProbeResult, case: &CaseResult) -> bool {
        let only_failed = case.outcomes.problems().all(|outcome| outcome.status == Status::Fail);
        let has_failed = case.outcomes.status() == Status::Fail && only_failed;
        self.expect.is_some() && has_failed && self.unexpected(result, case).is_none()
    }

    /// Every case of every probe, with the probe's result.
    pub fn cases(&self) -> impl Iterator<Item = (&ProbeResult, &CaseResult)> {
        self.results.iter().flat_map(|result| result.cases.iter().map(move |case| (result, case)))
    }

    pub fn has_tested_something(&self) -> bool {
        self.cases().any(|(_, case)| case.outcomes.status().is_tested())
    }

    /// `probe/case`, with the device if the run covers several.
    pub fn title(&self, result: &ProbeResult, case: &str) -> String {
        result.title(case, self.covers_several_devices())
    }

    pub fn covers_several_devices(&self) -> bool {
        self.results.windows(2).any(|pair| pair[0].device != pair[1].device)
    }
}

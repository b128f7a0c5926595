//! The result file. Fields may be added within a format version; none is removed or redefined.

use crate::error::{Error, Result};
use crate::files;
use crate::judge::{Driver, Judgement, Status};
use crate::system::System;
use probe_core::Verdict;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;

pub const CUPROBE_VERSION: &str = env!("CARGO_PKG_VERSION");
pub const FORMAT: &str = "cuprobe-run";
const FORMAT_VERSION: u32 = 1;
const LARGEST_FILE_MIB: u64 = 64;
const MOST_SIGNATURES: usize = 20;

/// The first two fields of every file that cuprobe reads back.
#[derive(Deserialize)]
pub struct Stamp {
    pub format: String,
    pub format_version: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    format: String,
    format_version: u32,
    pub cuprobe: String,
    pub label: Option<String>,
    pub started_unix: u64,
    pub ssh: Option<String>,
    pub system: System,
    /// `None` until the run has ended.
    pub exit: Option<u8>,
    /// The probe in flight when the file was written.
    pub running: Option<Running>,
    /// Why the rest was not run.
    pub stopped: Option<String>,
    pub results: Vec<ProbeResult>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub probe: String,
    pub device: u32,
}

/// All runs of one probe on one device.
#[derive(Default, Serialize, Deserialize)]
pub struct ProbeResult {
    pub probe: String,
    pub device: u32,
    pub args: Vec<String>,
    pub planned: u32,
    pub seconds: f64,
    pub driver: Option<Driver>,
    pub gpu: Option<String>,
    pub image: Option<String>,
    pub skipped_cases: BTreeSet<String>,
    pub outcomes: Vec<Outcome>,
}

/// The runs that share a signature. The seed, replay and diagnosis are those of the first.
#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub status: Status,
    #[serde(with = "crate::signature")]
    pub signature: Verdict,
    pub count: u32,
    pub seed: Option<String>,
    pub replay: String,
    pub diagnosis: Vec<String>,
}

impl Report {
    pub fn new(label: Option<String>, ssh: Option<String>) -> Self {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            format: FORMAT.into(),
            format_version: FORMAT_VERSION,
            cuprobe: CUPROBE_VERSION.into(),
            label,
            started_unix: now.as_secs(),
            ssh,
            system: System::default(),
            exit: None,
            running: None,
            stopped: None,
            results: Vec::new(),
        }
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path, LARGEST_FILE_MIB)?;
        let unreadable = |error: serde_json::Error| {
            let problem = match error.is_eof() {
                true => "the file is cut short".into(),
                false => format!("not a result of `cuprobe run --json` ({error})"),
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
        serde_json::from_str(&text).map_err(unreadable)
    }

    pub fn is_running(&self, result: &ProbeResult) -> bool {
        (self.running.as_ref()).is_some_and(|now| now.probe == result.probe && now.device == result.device)
    }

    pub fn covers_several_devices(&self) -> bool {
        self.results.windows(2).any(|pair| pair[0].device != pair[1].device)
    }
}

impl Outcome {
    /// The lines that explain it: the diagnosis, then the replay.
    pub fn details(&self) -> impl Iterator<Item = String> {
        self.diagnosis.iter().cloned().chain([format!("replay: {}", self.replay)])
    }
}

impl ProbeResult {
    pub fn add(&mut self, judgement: Judgement, replay: String) {
        let Judgement { status, mut signature, diagnosis, transcript, .. } = judgement;
        self.driver = self.driver.take().or(transcript.driver);
        self.gpu = self.gpu.take().or(transcript.gpu);
        self.image = self.image.take().or(transcript.image);
        if self.skipped_cases.is_empty() {
            self.skipped_cases = transcript.skipped_cases;
        }
        let position = |signature: &Verdict| {
            (self.outcomes.iter()).position(|old| old.status == status && old.signature == *signature)
        };
        if position(&signature).is_none() && self.outcomes.len() >= MOST_SIGNATURES {
            signature = if status == Status::Pass { signature } else { "other".into() };
        }
        match position(&signature) {
            Some(index) => self.outcomes[index].count += 1,
            None => {
                let seed = transcript.seed;
                self.outcomes.push(Outcome { status, signature, count: 1, seed, replay, diagnosis });
            }
        }
    }

    pub fn runs(&self) -> u64 {
        self.outcomes.iter().map(|outcome| u64::from(outcome.count)).sum()
    }

    pub fn is_complete(&self) -> bool {
        self.runs() >= self.planned.into()
    }

    /// The worst of the runs, or `None` if there was none.
    pub fn status(&self) -> Option<Status> {
        let has = |status| self.outcomes.iter().any(|outcome| outcome.status == status);
        match self.outcomes.iter().map(|outcome| outcome.status).max()? {
            // A driver that is there only some of the time is a flake.
            Status::Untested if has(Status::Pass) => Some(Status::Fail),
            Status::Skip if has(Status::Pass) => Some(Status::Pass),
            worst => Some(worst),
        }
    }

    pub fn status_word(&self) -> &'static str {
        match self.status() {
            None => "NOT RUN",
            Some(Status::Pass) => "OK",
            Some(Status::Skip) => "SKIP",
            Some(Status::Untested) => "UNTESTED",
            Some(Status::Fail) => "FAIL",
        }
    }

    /// The outcomes that call for a diagnosis.
    pub fn problems(&self) -> impl Iterator<Item = &Outcome> {
        self.outcomes.iter().filter(|outcome| outcome.status >= Status::Untested)
    }

    /// A signature, with its rate if the probe ran more than once.
    pub fn describe(&self, outcome: &Outcome) -> String {
        match self.runs() {
            1 => outcome.signature.to_string(),
            runs => format!("{} in {runs}: {}", outcome.count, outcome.signature),
        }
    }

    pub fn has_problem(&self, is_it: impl Fn(&Verdict) -> bool) -> bool {
        self.problems().any(|outcome| is_it(&outcome.signature))
    }

    pub fn title(&self, with_device: bool) -> String {
        match with_device {
            true => format!("{} (device {})", self.probe, self.device),
            false => self.probe.clone(),
        }
    }
}

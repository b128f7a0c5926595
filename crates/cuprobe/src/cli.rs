//! The command line: what argh lacks, and the values that several subcommands take.

use crate::error::{Error, Result};
use crate::{bisect, compare, console, doctor, run};
use argh::FromArgs;
use std::{ffi::OsString, str::FromStr, time::Duration};

/// Check a guest, run the probes, compare two systems, bisect a driver.
#[derive(FromArgs)]
#[argh(help_triggers("-h", "--help", "help"))]
struct Arguments {
    /// print the version and the known probes
    #[argh(switch)]
    version: bool,
    #[argh(subcommand)]
    subcommand: Option<Subcommand>,
}

#[derive(FromArgs)]
#[argh(subcommand)]
pub enum Subcommand {
    Doctor(doctor::Options),
    Run(run::Options),
    Compare(compare::Options),
    Bisect(bisect::Options),
}

/// The subcommand and the untouched words after `--`, or `None` once help has been printed.
pub fn parse(words: Vec<OsString>) -> Result<Option<(Subcommand, Vec<OsString>)>> {
    let mut words = words.into_iter();
    let mut own: Vec<String> = Vec::new();
    while let Some(word) = words.next() {
        if word == "--" {
            if words.len() == 0 {
                return Err(Error::usage("`--` must be followed by a command"));
            }
            break;
        }
        let word = word.into_string().map_err(|word| Error::usage(format!("{word:?} is not UTF-8")))?;
        let is_free_text = own.last().is_some_and(|flag| flag == "--bad" || flag == "--label");
        match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") && !is_free_text => {
                own.extend([flag.into(), value.into()])
            }
            _ => own.push(word),
        }
    }
    let own: Vec<&str> = own.iter().map(String::as_str).collect();
    match Arguments::from_args(&["cuprobe"], &own) {
        Ok(Arguments { version: true, .. }) => {
            console::say(&format!("cuprobe {}", crate::report::CUPROBE_VERSION));
            console::say(&format!("probes: {}", crate::program::KNOWN.join(" ")));
            Ok(None)
        }
        Ok(Arguments { subcommand, .. }) => match subcommand {
            Some(subcommand) => Ok(Some((subcommand, words.collect()))),
            None => Err(Error::usage("give one of doctor, run, compare and bisect; --help says more")),
        },
        Err(exit) if exit.status.is_ok() => {
            console::say(exit.output.trim_end());
            Ok(None)
        }
        Err(exit) => Err(Error::usage(exit.output.trim_end())),
    }
}

#[derive(Clone, Copy)]
pub struct Seconds(pub Duration);

impl Seconds {
    pub const fn new(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text.parse() {
            Ok(seconds) if (0.0..=1e7).contains(&seconds) => Ok(Self(Duration::from_secs_f64(seconds))),
            _ => Err("expected a number of seconds, up to 10000000".into()),
        }
    }
}

pub fn positive_seconds(text: &str) -> std::result::Result<Seconds, String> {
    match text.parse::<Seconds>()? {
        Seconds(Duration::ZERO) => Err("expected more than 0 seconds".into()),
        seconds => Ok(seconds),
    }
}

pub const DEFAULT_TIMEOUT: Seconds = Seconds::new(60);

/// `--timeout`, or else the `PROBE_TIMEOUT` that the probes honour too.
pub fn timeout(flag: Option<Seconds>) -> Result<Option<Seconds>> {
    match (flag, std::env::var("PROBE_TIMEOUT")) {
        (None, Ok(text)) if !text.is_empty() => positive_seconds(&text)
            .map(Some)
            .map_err(|problem| Error::usage(format!("PROBE_TIMEOUT={text}: {problem}"))),
        _ => Ok(flag),
    }
}

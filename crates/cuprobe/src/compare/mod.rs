//! `cuprobe compare`: sets saved runs side by side, each against the first.

mod comparison;
mod render;

use crate::console;
use crate::error::{Error, Exit, Result};
use crate::report::Report;
use argh::FromArgs;
use comparison::{Change, Comparison, Run};
use std::path::PathBuf;

/// Set runs saved by `run --json` side by side, each against the first.
#[derive(FromArgs)]
#[argh(subcommand, name = "compare", help_triggers("-h", "--help"))]
#[argh(error_code(1, "something regressed"), error_code(2, "bad usage, or an unreadable file"))]
#[argh(error_code(125, "a run has no tested probe in common with the first"))]
pub struct Options {
    /// two or more result files
    #[argh(positional, arg_name = "file")]
    files: Vec<PathBuf>,
    /// write Markdown, for a bug report
    #[argh(switch)]
    markdown: bool,
}

pub fn main(options: &Options) -> Result<Exit> {
    if options.files.len() < 2 {
        return Err(Error::usage("compare needs two or more files from `cuprobe run --json`"));
    }
    let reports: Vec<_> = options.files.iter().map(|f| Report::load(f)).collect::<Result<_>>()?;
    // Runs on one GPU each are compared with each other, whichever number the GPU had.
    let with_device = reports.iter().any(Report::covers_several_devices);
    let run = |(report, file): (&Report, &PathBuf)| {
        let is_unique =
            |label: &&String| reports.iter().filter(|other| other.label.as_ref() == Some(label)).count() == 1;
        let label = report.label.as_ref().filter(is_unique).cloned();
        Run::new(label.unwrap_or_else(|| file.display().to_string()), report, with_device)
    };
    let runs: Vec<_> = reports.iter().zip(&options.files).map(run).collect();
    let comparison = Comparison::new(&runs);
    console::say(&render::page(&comparison, options.markdown));
    Ok(match comparison.count(Change::Regressed) {
        0 if comparison.unrelated.is_empty() => Exit::Success,
        0 => Exit::CannotTest,
        _ => Exit::Failure,
    })
}

//! `cuprobe compare`: sets saved runs side by side, each against the first.

mod bug_report;
mod comparison;
mod page;
mod render;
mod run;

use crate::cli::console;
use crate::error::{Error, Exit, Result};
use crate::report::Report;
use argh::FromArgs;
use comparison::{Change, Comparison};
use run::Run;
use std::path::PathBuf;

/// Set runs saved by `run --json` side by side, each against the first.
#[derive(FromArgs)]
#[argh(subcommand, name = "compare", help_triggers("-h", "--help"))]
#[argh(error_code(1, "something regressed"), error_code(2, "bad usage, or an unreadable file"))]
#[argh(error_code(125, "a run has no tested case in common with the first"))]
pub struct Options {
    /// two or more result files or console logs; or one, with --markdown
    #[argh(positional, arg_name = "file")]
    files: Vec<PathBuf>,
    /// write Markdown, for a bug report
    #[argh(switch)]
    markdown: bool,
    /// also exit 1 if a case fails in another way, is no longer tested, or is newly tested and fails
    #[argh(switch)]
    strict: bool,
}

pub fn main(options: &Options) -> Result<Exit> {
    if let [file] = &options.files[..]
        && options.markdown
    {
        console::say(&bug_report::page(&Report::load(file)?));
        return Ok(Exit::Success);
    } else if options.files.len() < 2 {
        return Err(Error::usage(
            "compare needs two or more files from `cuprobe run --json`, or one and --markdown",
        ));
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
    let mut runs: Vec<_> = reports.iter().zip(&options.files).map(run).collect();
    // A guest that was never reached gets one line. In the tables it would differ in every row.
    let unreached: Vec<_> = runs.extract_if(1.., |run| run.why_not_reached.is_some()).collect();
    let comparison = Comparison::new(&runs, &unreached);
    console::say(&render::page(&comparison, options.markdown));
    Ok(match comparison.count(Change::Regressed) {
        0 if options.strict && comparison.fails_if_strict() => {
            console::warn(
                "--strict: a case fails in another way, is no longer tested, or is newly tested and fails",
            );
            Exit::Failure
        }
        0 if comparison.unrelated.is_empty() && unreached.is_empty() => Exit::Success,
        0 => Exit::CannotTest,
        _ => Exit::Failure,
    })
}

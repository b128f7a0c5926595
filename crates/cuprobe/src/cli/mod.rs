//! The command line: the subcommands, and what argh lacks.

pub mod console;
pub mod interruption;
pub mod seconds;
pub mod select;
pub mod text;

use crate::error::{Error, Result};
use crate::{bisect, compare, doctor, record, run, trace};
use argh::FromArgs;
use std::ffi::OsString;

/// Check a guest, run the probes, trace or record a program, compare two systems, bisect a driver.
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
    Trace(trace::Options),
    Record(record::Options),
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
            console::say(&format!("probes: {}", crate::machine::program::KNOWN.join(" ")));
            Ok(None)
        }
        Ok(Arguments { subcommand, .. }) => match subcommand {
            Some(subcommand) => Ok(Some((subcommand, words.collect()))),
            None => Err(Error::usage(
                "give one of doctor, run, trace, record, compare and bisect; --help says more",
            )),
        },
        Err(exit) if exit.status.is_ok() => {
            // argh doubles the braces in a subcommand's description.
            console::say(&exit.output.trim_end().replace("{{}}", "{}"));
            Ok(None)
        }
        Err(exit) => {
            let mut problem = exit.output.trim_end().to_string();
            if problem.starts_with("Unrecognized argument")
                && let Some(hint) = own.first().and_then(|subcommand| hint_on_passing_arguments(subcommand))
            {
                problem = format!("{problem}\n{hint}");
            }
            Err(Error::usage(problem))
        }
    }
}

/// An argument that cuprobe does not know is often meant for the program that it is to run.
fn hint_on_passing_arguments(subcommand: &str) -> Option<String> {
    let (program, example) = match subcommand {
        "run" | "bisect" => ("A probe", "device_memory --size 8G"),
        "trace" | "record" => ("Your program", "python3 train.py --steps 5"),
        _ => return None,
    };
    Some(format!(
        "{program} and its own arguments go last, after `--`, as in `cuprobe {subcommand} ... -- {example}`.\n\
         `cuprobe {subcommand} --help` lists the flags that go before it."
    ))
}

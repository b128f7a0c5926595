//! The probes' companion: check a guest, run the suite, trace or record a program, compare two systems, bisect a driver.
//!
//! It knows probes only as processes that print lines, and loads libcuda only in a child.

mod bisect;
mod cli;
mod compare;
mod doctor;
mod error;
mod expect;
mod files;
mod judge;
mod machine;
mod record;
mod report;
mod result;
mod run;
mod trace;

use cli::{Subcommand, console, interruption};
use error::{Error, Exit, Result};
use machine::{guest, process};
use std::process::ExitCode;

fn main() -> ExitCode {
    let outcome = dispatch().and_then(|exit| console::check().map(|()| exit));
    let exit = outcome.unwrap_or_else(|error| {
        console::warn(&error.to_string());
        error.exit()
    });
    interruption::die_if_caught();
    ExitCode::from(exit as u8)
}

fn dispatch() -> Result<Exit> {
    process::prepare()?;
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    // cuprobe starts copies of itself in these roles; they are not for users.
    match words.as_slice() {
        [role, folder] if role == guest::agent::ROLE => return guest::agent::serve(folder.as_ref()),
        [role, task] if role == doctor::child::ROLE => return doctor::child::serve(task),
        _ => {}
    }
    let Some((subcommand, command)) =
        cli::parse(words.clone()).inspect_err(|error| run::show_refusal_in(&words, error))?
    else {
        return Ok(Exit::Success);
    };
    match subcommand {
        Subcommand::Run(options) => run::main(&options, &command),
        Subcommand::Bisect(options) => bisect::main(&options, &command),
        Subcommand::Trace(options) => trace::main(&options, &command),
        Subcommand::Record(options) => record::main(&options, &command),
        _ if !command.is_empty() => Err(Error::usage("only run, trace, record and bisect take `-- COMMAND`")),
        Subcommand::Doctor(options) => doctor::main(&options),
        Subcommand::Compare(options) => compare::main(&options),
    }
}

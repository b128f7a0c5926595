//! The command line, and the script that it names.

use crate::needs::ONLY_ONE_CONTEXT;
use crate::table;
use crate::worker::timeout_too_short;
use argh::FromArgs;
use probe_core::CommandLine;
use probe_core::suite::parse_seconds;
use sequence::plan::Need;
use sequence::table::Case;
use sequence::{Plan, Script, limits};
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

#[derive(FromArgs)]
#[argh(description = "")]
pub struct Options {
    /// test this CUDA runtime in place of libcuda, with a few more cases
    #[argh(option, arg_name = "PATH")]
    pub libcudart: Option<PathBuf>,
    /// run this file, or - for standard input, instead of the cases
    #[argh(option, arg_name = "FILE")]
    script: Option<String>,
    /// run random scripts for this long, and shrink each kind of failure
    #[argh(option, arg_name = "SECONDS", from_str_fn(parse_seconds))]
    search: Option<Duration>,
    /// make the script, or the one case, as small as still fails
    #[argh(switch)]
    shrink: bool,
    /// the time to spend on each finding (default 60)
    #[argh(option, arg_name = "SECONDS", from_str_fn(parse_seconds))]
    shrink_time: Option<Duration>,
    /// write NAME.steps and NAME.c there for each finding
    #[argh(option, arg_name = "DIR")]
    pub save: Option<PathBuf>,
    /// print the one case, or the script, as a script
    #[argh(switch)]
    emit_script: bool,
    /// print the one case, or the script, as a C program
    #[argh(switch)]
    emit_c: bool,
}

pub enum Task {
    Table,
    Run(Script),
    Shrink(Script),
    Search(Duration),
    EmitScript(Script),
    EmitC(Script),
}

impl Options {
    pub fn shrink_time(&self) -> Duration {
        self.shrink_time.unwrap_or(Duration::from_secs(60))
    }
}

pub fn names_a_runtime() -> bool {
    std::env::args_os().any(|word| word.to_string_lossy().split('=').next() == Some("--libcudart"))
}

impl Task {
    /// `case_count` includes the cases that are no scripts. The error is a message for the user.
    pub fn of(command: &CommandLine<Options>, cases: &[Case], case_count: usize) -> Result<Task, String> {
        let CommandLine { flags, options, .. } = command;
        if let Some(name) = &options.libcudart {
            // A runtime finds its own driver, and its own way into it.
            at_most_one(&[("--libcudart", true), ("--libcuda", flags.libcuda.is_some())])?;
            at_most_one(&[("--libcudart", true), ("--route", flags.chosen_route.is_some())])?;
            if name.as_os_str().is_empty() {
                return Err("--libcudart needs a value".into());
            }
        }
        let chooses_cases = flags.cases.len() < case_count;
        at_most_one(&[
            ("--script", options.script.is_some()),
            ("--case", chooses_cases),
            ("--search", options.search.is_some()),
        ])?;
        let action = at_most_one(&[
            ("--search", options.search.is_some()),
            ("--shrink", options.shrink),
            ("--emit-script", options.emit_script),
            ("--emit-c", options.emit_c),
        ])?;
        let makes_findings = options.search.is_some() || options.shrink;
        if !makes_findings && (options.save.is_some() || options.shrink_time.is_some()) {
            return Err("--save and --shrink-time are for --search and --shrink".into());
        }
        if makes_findings && !flags.fork {
            return Err(
                "--search and --shrink need fresh processes, so they do not work with --no-fork".into()
            );
        }

        let task = if let Some(time) = options.search {
            Task::Search(time)
        } else if let Some(path) = &options.script {
            Task::for_script(read_script(path)?, command)?
        } else if let Some(flag) = action {
            let [name] = flags.cases.as_slice() else {
                return Err(format!("{flag} needs --script FILE, or one --case NAME"));
            };
            let Some(case) = cases.iter().find(|case| case.name == *name) else {
                return Err(format!("{flag} needs a script, and the case {name} is none"));
            };
            Task::for_script(table::parse(&case.script), command)?
        } else {
            Task::Table
        };
        if let Some(folder) = &options.save {
            std::fs::create_dir_all(folder)
                .map_err(|error| format!("cannot make the folder {}: {error}", folder.display()))?;
        }
        Ok(task)
    }

    fn for_script(script: Script, command: &CommandLine<Options>) -> Result<Task, String> {
        let options = command.options;
        let name = options.script.as_deref().unwrap_or("the case");
        let plan = Plan::of(&script, 0).map_err(|refusal| format!("{name}: {refusal}"))?;
        if let Some(line) = plan.line_that_cancels_out() {
            return Err(format!(
                "{name}: line {line}: that many bumps bring the buffer back to what it was, so losing them all \
                 would not show; use an odd count"
            ));
        }
        if options.emit_script {
            return Ok(Task::EmitScript(script));
        }
        if options.emit_c && options.libcudart.is_some() && plan.needs.contains(&Need::SecondContext) {
            return Err(format!("{name}: {ONLY_ONE_CONTEXT}"));
        }
        if options.emit_c {
            return Ok(Task::EmitC(script));
        }
        if let Some(reason) = timeout_too_short(&plan, command.flags.timeout) {
            return Err(format!("{name}: {reason}"));
        }
        Ok(if options.shrink { Task::Shrink(script) } else { Task::Run(script) })
    }
}

/// Gives the flag that is there, if any.
fn at_most_one<'a>(flags: &[(&'a str, bool)]) -> Result<Option<&'a str>, String> {
    let mut given = flags.iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| *flag);
    match (given.next(), given.next()) {
        (Some(one), Some(other)) => Err(format!("{one} and {other} do not go together")),
        (flag, _) => Ok(flag),
    }
}

fn read_script(path: &str) -> Result<Script, String> {
    let cannot_read = |error| format!("cannot read {path}: {error}");
    let input: Box<dyn Read> = match path {
        "-" => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(cannot_read)?),
    };
    let mut bytes = Vec::new();
    input.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(cannot_read)?;
    if bytes.len() > limits::FILE_BYTES {
        let line = bytes[..limits::FILE_BYTES].split(|&byte| byte == b'\n').count();
        return Err(format!("{path}: line {line}: the limit for a script is {} bytes", limits::FILE_BYTES));
    }
    String::from_utf8_lossy(&bytes).parse().map_err(|refusal| format!("{path}: {refusal}"))
}

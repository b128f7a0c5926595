//! `cuprobe trace`: which driver call breaks a user's own program.

mod answer;
mod coverage;
pub mod in_guest;
pub mod record;
mod taking;
mod views;

use crate::cli::seconds::positive_seconds;
use crate::cli::{console, interruption};
use crate::error::{Error, Exit, Result};
use crate::files::Destination;
use crate::files::output::{self, Output};
use crate::machine::guest::with_guest_flags;
use crate::machine::process::Ending;
use crate::machine::program::Program;
pub use answer::describe_fate;
use argh::FromArgs;
use record::Plan;
use recording::file::Trace;
use recording::file::header::{Fate, LARGEST_MIB, Trouble};
use recording::judge::Baseline;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use taking::Place;

const DEFAULT_LIMIT_MIB: u32 = 64;

with_guest_flags! {
    /// Run `-- COMMAND`, or read a saved trace, and name the driver call that breaks the program.
    #[derive(FromArgs)]
    #[argh(subcommand, name = "trace", help_triggers("-h", "--help"))]
    #[argh(example = "cuprobe trace -- python3 train.py")]
    #[argh(example = "cuprobe trace --save good.trace -- python3 train.py")]
    #[argh(example = "cuprobe trace --against good.trace -- python3 train.py")]
    #[argh(example = "cuprobe trace --show good.trace")]
    #[argh(error_code(1, "the program failed, or something differs"), error_code(2, "bad usage"))]
    #[argh(error_code(125, "no call was seen, or a trace lacks calls that the answer needs"))]
    pub struct Options {
        /// a saved trace, in place of a command
        #[argh(positional)]
        file: Option<PathBuf>,
        /// keep the trace in this file
        #[argh(option)]
        save: Option<PathBuf>,
        /// find the results and answers that this trace of a good run does not have
        #[argh(option)]
        against: Option<PathBuf>,
        /// print every call, one a line
        #[argh(switch)]
        show: bool,
        /// write the calls to this file as Chrome's trace events
        #[argh(option)]
        perfetto: Option<PathBuf>,
        /// wait after each launch and copy, to find the one that faults
        #[argh(switch)]
        sync: bool,
        /// seconds after which to end the program (default: never)
        #[argh(option, from_str_fn(positive_seconds))]
        timeout: Option<Duration>,
        /// the most MiB that the trace may take; past that, its start and its end are kept (default 64)
        #[argh(option, from_str_fn(mebibytes))]
        max_size: Option<u32>,
        /// the library for the program to get, in place of the one that the loader finds
        #[argh(option)]
        libcuda: Option<PathBuf>,
    }
}

fn mebibytes(text: &str) -> std::result::Result<u32, String> {
    let size = text.parse().ok().filter(|size| (1..=LARGEST_MIB).contains(size));
    size.ok_or(format!("expected a number of MiB, from 1 to {LARGEST_MIB}"))
}

type Saved = Trace<File>;

fn open(path: &Path) -> Result<Saved> {
    // Opening a pipe would block.
    if !path.metadata().map_err(|error| Error::file(path, error))?.is_file() {
        return Err(Error::file(path, "a trace must be a plain file"));
    }
    let file = File::open(path).map_err(|error| Error::file(path, error))?;
    Trace::open(file).map_err(|refusal| Error::file(path, refusal))
}

/// Why a trace that has been read to its end lacks calls that it should have.
fn shortcomings(trace: &Saved) -> Vec<String> {
    let trouble = trace.trouble.map(|trouble| match trouble {
        Trouble::CannotWrite(errno) => {
            format!(
                "the trace ends early, since it could not be written: {}",
                io::Error::from_raw_os_error(errno.into())
            )
        }
        Trouble::NoBlock => "the trace ends early: so many threads need a larger --max-size".into(),
        Trouble::NoStub => {
            "the program looked up more calls than can be traced, and the rest were not seen".into()
        }
    });
    let damage =
        trace.is_damaged().then(|| "the trace is damaged or cut, and only a part could be read".into());
    trouble.into_iter().chain(damage).collect()
}

/// What `--against` names.
struct GoodRun {
    baseline: Baseline,
    has_every_call: bool,
}

fn read_good_run(path: &Path) -> Result<GoodRun> {
    let mut trace = open(path)?;
    let baseline = Baseline::of(trace.by_ref());
    if trace.events == 0 {
        return Err(Error::file(path, "has no calls to compare with"));
    }
    let mut doubts = shortcomings(&trace);
    if trace.has_overflowed {
        doubts.push("its middle did not fit into --max-size".into());
    }
    if trace.ending.is_none_or(|ending| ending.fate != Fate::Exited(0)) {
        doubts.push(format!("it may be no good run: its program {}", answer::fate(trace.ending)));
    }
    for doubt in &doubts {
        console::warn(&format!("{}: {doubt}", path.display()));
    }
    Ok(GoodRun { baseline, has_every_call: doubts.is_empty() })
}

impl Options {
    fn check(&self, has_command: bool) -> Result<()> {
        let for_a_command = [
            ("--save", self.save.is_some()),
            ("--sync", self.sync),
            ("--timeout", self.timeout.is_some()),
            ("--max-size", self.max_size.is_some()),
            ("--libcuda", self.libcuda.is_some()),
            ("--ssh or --via", self.address()?.is_some()),
        ];
        match (&self.file, has_command, for_a_command.iter().find(|(_, is_given)| *is_given)) {
            (None, false, _) => {
                return Err(Error::usage("give `-- COMMAND` to trace, or a saved trace to read"));
            }
            (Some(_), true, _) => return Err(Error::usage("give a saved trace or `-- COMMAND`, not both")),
            (Some(_), _, Some((flag, _))) => return Err(Error::usage(format!("{flag} needs `-- COMMAND`"))),
            _ => {}
        }
        let place = |path: &Option<PathBuf>| path.as_deref().and_then(|path| Destination::new(path).ok());
        let Some(save) = place(&self.save) else { return Ok(()) };
        for (flag, path) in [("--against", &self.against), ("--perfetto", &self.perfetto)] {
            if place(path).is_some_and(|other| other == save) {
                return Err(Error::usage(format!("--save and {flag} name the same file")));
            }
        }
        Ok(())
    }

    /// Runs the command. Gives an exit code if that leaves no trace to read.
    fn take(&self, word: &OsString, args: &[OsString], place: &mut Place) -> Result<Option<Exit>> {
        let program = Program::find(word);
        let plan = Plan {
            program: program.local_path().into(),
            args: args.into(),
            libcuda: self.libcuda.clone().map(OsString::from),
            adds_waits: self.sync,
            limit_mib: self.max_size.unwrap_or(DEFAULT_LIMIT_MIB),
            timeout: self.timeout,
        };
        let name = program.name();
        match taking::take(plan, &program, self.address()?, place)? {
            Ending::Exited(0) => Ok(None),
            Ending::NotFound => Err(Error::usage(format!("{}: no such program", word.display()))),
            lost @ Ending::GuestLost(_) => {
                console::say(&format!(
                    "\nPROGRAM {name} {lost}\nThe trace was in the guest, and is lost too.\nSTATUS FAIL"
                ));
                Ok(Some(Exit::Failure))
            }
            other => Err(Error::CannotTest(format!("{name} {other}"))),
        }
    }
}

pub fn main(options: &Options, command: &[OsString]) -> Result<Exit> {
    options.check(!command.is_empty())?;
    let events = options.perfetto.as_deref().map(|path| Output::new(path, views::EVENTS_MARK)).transpose()?;
    let good_run = options.against.as_deref().map(read_good_run).transpose()?;
    let mut new_trace = None;
    if let [word, args @ ..] = command {
        interruption::catch()?;
        if let Some(exit) =
            options.take(word, args, new_trace.insert(Place::new(options.save.as_deref())?))?
        {
            return Ok(exit);
        }
        // The program's last line may be unfinished.
        console::say("");
    }
    let path =
        options.file.as_ref().or(new_trace.as_ref().map(|place| &place.path)).expect("one of them was given");

    let mut viewed = None;
    if options.show {
        let trace = viewed.insert(open(path)?);
        console::write_with(&mut |out| views::write_text(trace.by_ref(), out))?;
    }
    if let Some(events) = events {
        let trace = viewed.insert(open(path)?);
        output::write_with(&events.destination, &mut |out| views::write_events(trace.by_ref(), out))?;
    }
    match viewed {
        Some(mut trace) if command.is_empty() && good_run.is_none() => {
            // Whoever reads the output may have stopped early.
            trace.by_ref().for_each(drop);
            for doubt in shortcomings(&trace) {
                console::warn(&format!("{}: {doubt}", path.display()));
            }
            Ok(if trace.is_damaged() { Exit::CannotTest } else { Exit::Success })
        }
        _ => Ok(answer::give(open(path)?, good_run)),
    }
}

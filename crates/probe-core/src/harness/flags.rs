//! The flags of every probe. Any other argument goes to the probe's own argh options.

use super::hook::Hook;
use crate::contract::{MAX_HANGS_VARIABLE, PAUSE_VARIABLE, PROBE_MARK, seconds, seed};
use crate::driver::Route;
use argh::{EarlyExit, FromArgs};
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const COMMON_HELP: &str = "  --device N        the GPU to test (default 0)
  --seed N          replay the data of an earlier run; decimal or 0x hex
  --timeout SECONDS a hang is this long without progress (default $PROBE_TIMEOUT, or 60)
  --libcuda PATH    test this file instead of libcuda.so.1, with the JIT that lies beside it
  --image KIND      cubin (the default where one fits), or ptx to go through the JIT
  --route ROUTE     runtime to find calls and kernels as the CUDA runtime does (the default where the
                    library offers that), or direct for exported symbols and modules
  --fail-fast       stop after the first failure and its diagnosis
  --on-failure CMD  run this shell command at the first failure, while the worker is still alive;
                    it gets $PROBE_WORKER, $PROBE_VERDICT and $PROBE_CASE
  --trace           print each driver call and its arguments before it is entered, then its result
  --no-fork         run in one process, for a debugger; hangs and crashes get no verdict
  --version         print the version and the embedded kernel images
  -h, --help        print this text";

const PORT_HELP: &str = "  --no-extras       make only the driver calls of the original CUDA C++ program
  --classic         the same, with the original's inputs too
  --list-extras     print the names of the cases that follow the original's experiment
  --omit NAME       leave one of those out; may be repeated\n";

const CASES_HELP: &str = "  --list            print the names of the cases
  --describe        print them with what each claims
  --case NAME       run only this case; may be repeated\n";

const MOST_NAMES_IN_A_MESSAGE: usize = 20;

/// The form in which kernels are given to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    /// Machine code for one generation of GPUs.
    Cubin,
    /// Text, which the driver's JIT compiles.
    Ptx,
}

/// The flags that every probe takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Flags {
    /// `--device`
    pub device: i32,
    /// `--seed`, or a fresh one.
    pub seed: u64,
    /// `--timeout`
    pub timeout: Duration,
    /// `--libcuda`
    pub libcuda: Option<PathBuf>,
    /// `--image`
    pub image: Option<ImageKind>,
    /// In a worker, the route that it has taken.
    pub route: Route,
    /// `--route`
    pub chosen_route: Option<Route>,
    /// `--fail-fast`
    pub fail_fast: bool,
    /// `--trace`
    pub trace: bool,
    /// False under `--no-fork`.
    pub fork: bool,
    /// `--classic`
    pub classic: bool,
    /// Whether a port may make calls that its original does not.
    pub extras: bool,
    /// The cases to run, in the probe's order. Empty for a port.
    pub cases: Vec<&'static str>,
    /// Those of a port's extra cases that are to run.
    pub(crate) extra_cases: Vec<&'static str>,
    /// The extra cases to leave out: by `--omit`, or because an earlier worker has run them.
    pub(crate) omitted: Vec<&'static str>,
    /// From this many hangs on, each ends its family of cases.
    pub(crate) max_hangs: u32,
    /// `--on-failure`, or the pause that [`PAUSE_VARIABLE`] asks for.
    pub(crate) hook: Option<Hook>,
    /// The start of a HINT for each case that fails.
    pub(crate) hint_for_a_case: Option<String>,
}

impl Flags {
    /// Every case that is to get a CASE line.
    pub(crate) fn all_cases(&self) -> Vec<&'static str> {
        [&self.cases[..], &self.extra_cases].concat()
    }

    /// Drops the other cases, for a worker that takes over from one that failed.
    pub(super) fn keep_only(&mut self, is_due: &dyn Fn(&'static str) -> bool) {
        self.omitted.extend(self.extra_cases.iter().filter(|case| !is_due(case)));
        for cases in [&mut self.extra_cases, &mut self.cases] {
            cases.retain(|case| is_due(case));
        }
    }
}

/// For a probe with no options of its own.
#[derive(FromArgs)]
#[argh(description = "")]
pub struct NoOptions {}

/// What a command line asks for.
pub(crate) enum Command<O> {
    Run(Flags, O),
    Print(String),
    Describe,
    Version,
}

/// Reads a command line. A probe has `cases`, or is a port and may have `extra_cases`, or has neither. The error is a
/// message for the user.
pub(crate) fn read_command_line<O: FromArgs>(
    name: &str,
    about: &str,
    cases: &[&'static str],
    extra_cases: Option<&[&'static str]>,
    arguments: Vec<OsString>,
) -> Result<Command<O>, String> {
    let (flags, rest) = match take_common(cases, extra_cases, arguments)? {
        Command::Run(flags, rest) => (flags, rest),
        Command::Print(list) => return Ok(Command::Print(list)),
        Command::Describe => return Ok(Command::Describe),
        Command::Version => return Ok(Command::Version),
    };
    let rest: Vec<&str> = rest.iter().map(String::as_str).collect();
    if rest.iter().any(|argument| matches!(*argument, "-h" | "--help")) {
        let own = O::from_args(&[name], &["--help"]).err().map(|exit| exit.output).unwrap_or_default();
        let family = match (cases, extra_cases) {
            ([], Some(_)) => PORT_HELP,
            ([], None) => "",
            _ => CASES_HELP,
        };
        return Ok(Command::Print(help(about, &own, family)));
    }
    match O::from_args(&[name], &rest) {
        Ok(options) => Ok(Command::Run(flags, options)),
        // argh takes a bare `help` for success, and a script would take that for a pass.
        Err(EarlyExit { status: Ok(()), .. }) => Err("Unrecognized argument: help".into()),
        Err(EarlyExit { output, .. }) => Err(output.trim_end().into()),
    }
}

/// Joins argh's usage line and indented option lines with the flags that argh does not know of.
fn help(about: &str, own: &str, family: &str) -> String {
    let usage = own.lines().next().unwrap_or_default();
    let options = own.lines().filter(|line| line.starts_with("  ") && !line.starts_with("  --help"));
    let options: String = options.flat_map(|line| [line, "\n"]).collect();
    format!("{usage} [options]\n\n{about}.\n\nOptions:\n{options}{family}{COMMON_HELP}\n\n{PROBE_MARK}")
}

/// Reads the common flags, and gives the other arguments back. It is cold, so that it is compiled for size
/// even in a probe that is built for speed.
#[cold]
fn take_common(
    cases: &[&'static str],
    extra_cases: Option<&[&'static str]>,
    arguments: Vec<OsString>,
) -> Result<Command<Vec<String>>, String> {
    let mut flags = Flags {
        device: 0,
        seed: RandomState::new().hash_one(SystemTime::now()) >> 32,
        timeout: Duration::ZERO,
        libcuda: None,
        image: None,
        route: Route::Runtime,
        chosen_route: None,
        fail_fast: false,
        trace: false,
        fork: true,
        classic: false,
        extras: true,
        cases: cases.to_vec(),
        extra_cases: Vec::new(),
        omitted: Vec::new(),
        max_hangs: u32::MAX,
        hook: None,
        hint_for_a_case: None,
    };
    let is_port = cases.is_empty() && extra_cases.is_some();
    let extra_cases = extra_cases.unwrap_or_default();
    let mut chosen = Vec::new();
    let mut rest = Vec::new();
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let (flag, mut attached) = split_at_equals(&argument);
        let mut value = || {
            attached
                .take()
                .or_else(|| arguments.next())
                .filter(|value| !value.is_empty())
                .ok_or(format!("{flag} needs a value"))
        };
        match flag.as_str() {
            "--device" => {
                flags.device =
                    read(&flag, value()?, "a device number", |text| text.parse().ok().filter(|&n| n >= 0))?
            }
            "--seed" => flags.seed = read(&flag, value()?, "a 64-bit number, in decimal or 0x hex", seed)?,
            "--timeout" => flags.timeout = read(&flag, value()?, "seconds, above 0", seconds)?,
            "--libcuda" => flags.libcuda = Some(value()?.into()),
            "--image" => flags.image = Some(read(&flag, value()?, "cubin or ptx", image_kind)?),
            "--route" => {
                flags.route = read(&flag, value()?, "direct or runtime", Route::named)?;
                flags.chosen_route = Some(flags.route);
            }
            "--fail-fast" => flags.fail_fast = true,
            "--on-failure" => flags.hook = Some(Hook::Command(value()?)),
            "--trace" => flags.trace = true,
            "--no-fork" => flags.fork = false,
            "--version" => return Ok(Command::Version),
            "--no-extras" if is_port => flags.extras = false,
            "--classic" if is_port => (flags.classic, flags.extras) = (true, false),
            "--list-extras" if is_port => return Ok(Command::Print(extra_cases.join("\n"))),
            "--omit" if is_port => {
                let find = |text: &str| extra_cases.iter().copied().find(|case| *case == text);
                flags.omitted.push(read(&flag, value()?, "a name that --list-extras prints", find)?);
            }
            "--list" if !cases.is_empty() => return Ok(Command::Print(cases.join("\n"))),
            "--describe" if !cases.is_empty() => return Ok(Command::Describe),
            "--case" if !cases.is_empty() => {
                let known = match cases.len() {
                    ..=MOST_NAMES_IN_A_MESSAGE => format!("one of {}", cases.join(", ")),
                    _ => "a name that --list prints".into(),
                };
                let find = |text: &str| cases.iter().copied().find(|case| *case == text);
                chosen.push(read(&flag, value()?, &known, find)?);
            }
            _ => {
                // argh wants `--size=4M` as two words.
                rest.push(flag.clone());
                if let Some(value) = attached.take() {
                    rest.push(value.to_string_lossy().into());
                }
            }
        }
        if attached.is_some() {
            return Err(format!("{flag} takes no value"));
        }
    }
    if !chosen.is_empty() {
        flags.cases.retain(|case| chosen.contains(case));
    }
    if flags.extras {
        flags.extra_cases =
            extra_cases.iter().copied().filter(|case| !flags.omitted.contains(case)).collect();
    }
    let variable = |name| std::env::var_os(name).filter(|text| !text.is_empty());
    if let Some(text) = variable(MAX_HANGS_VARIABLE) {
        flags.max_hangs =
            read(MAX_HANGS_VARIABLE, text, "a number above 0", |text| text.parse().ok().filter(|&n| n > 0))?;
    }
    if flags.hook.is_some() && !flags.fork {
        return Err("--on-failure needs a worker to hold, so it does not work with --no-fork".into());
    }
    if flags.hook.is_none() && flags.fork && variable(PAUSE_VARIABLE).is_some() {
        flags.hook = Some(Hook::Pause);
    }
    if flags.timeout.is_zero() {
        let text = variable("PROBE_TIMEOUT").unwrap_or("60".into());
        flags.timeout = read("PROBE_TIMEOUT", text, "seconds, above 0", seconds)?;
    }
    Ok(Command::Run(flags, rest))
}

fn split_at_equals(argument: &OsStr) -> (String, Option<OsString>) {
    let bytes = argument.as_bytes();
    match bytes.iter().position(|&byte| byte == b'=').filter(|_| bytes.starts_with(b"--")) {
        Some(at) => {
            (String::from_utf8_lossy(&bytes[..at]).into(), Some(OsStr::from_bytes(&bytes[at + 1..]).into()))
        }
        None => (argument.to_string_lossy().into(), None),
    }
}

fn read<T>(
    flag: &str,
    value: OsString,
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, String> {
    let text = value.to_string_lossy();
    parse(&text).ok_or_else(|| format!("{flag}: expected {wanted}, got '{text}'"))
}

fn image_kind(text: &str) -> Option<ImageKind> {
    match text {
        "cubin" => Some(ImageKind::Cubin),
        "ptx" => Some(ImageKind::Ptx),
        _ => None,
    }
}

//! The flags of every probe. What is not one of them goes to the probe's own argh options.

use argh::{EarlyExit, FromArgs};
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

const COMMON_HELP: &str = "  --device N        the GPU to test (default 0)
  --seed N          replay the data of an earlier run; decimal or 0x hex
  --timeout SECONDS a hang is this long without progress (default $PROBE_TIMEOUT, or 60)
  --libcuda PATH    test this file instead of libcuda.so.1
  --image KIND      cubin (the default where one fits), or ptx to go through the JIT
  --fail-fast       stop after the first failure and its diagnosis
  --trace           print each driver call before it is entered, then its result
  --no-fork         run in one process, for a debugger; hangs and crashes get no verdict
  --version         print the version and the embedded kernel images
  -h, --help        print this text";

const PORT_HELP: &str = "  --no-extras       make only the driver calls of the original CUDA C++ program
  --classic         the same, with the original's inputs too";

const CASES_HELP: &str = "  --list            print the names of the cases
  --case NAME       run only this case; may be repeated";

const EXIT_HELP: &str = "Exit status: 0 OK, 1 FAIL, 125 nothing could be tested, 2 bad usage.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    Cubin,
    Ptx,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Flags {
    pub device: i32,
    pub seed: u64,
    pub timeout: Duration,
    pub libcuda: Option<PathBuf>,
    pub image: Option<ImageKind>,
    pub fail_fast: bool,
    pub trace: bool,
    pub fork: bool,
    pub classic: bool,
    /// Whether a port may make calls that its original does not.
    pub extras: bool,
    /// The cases to run, in the probe's order. Empty for a port.
    pub cases: Vec<&'static str>,
}

/// For a probe with no options of its own.
#[derive(FromArgs)]
#[argh(description = "")]
pub struct NoOptions {}

pub enum Request<O> {
    Run(Flags, O),
    Print(String),
    Version,
}

/// Reads a command line. A probe without `cases` is a port. The error is a message for the user.
pub fn parse<O: FromArgs>(
    name: &str,
    about: &str,
    cases: &[&'static str],
    arguments: Vec<OsString>,
) -> Result<Request<O>, String> {
    let (flags, rest) = match take_common(cases, arguments)? {
        Request::Run(flags, rest) => (flags, rest),
        Request::Print(list) => return Ok(Request::Print(list)),
        Request::Version => return Ok(Request::Version),
    };
    let rest: Vec<&str> = rest.iter().map(String::as_str).collect();
    if rest.iter().any(|argument| matches!(*argument, "-h" | "--help")) {
        let own = O::from_args(&[name], &["--help"]).err().map(|exit| exit.output).unwrap_or_default();
        return Ok(Request::Print(help(about, &own, if cases.is_empty() { PORT_HELP } else { CASES_HELP })));
    }
    match O::from_args(&[name], &rest) {
        Ok(options) => Ok(Request::Run(flags, options)),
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
    format!("{usage} [options]\n\n{about}.\n\nOptions:\n{options}{family}\n{COMMON_HELP}\n\n{EXIT_HELP}")
}

fn take_common(cases: &[&'static str], arguments: Vec<OsString>) -> Result<Request<Vec<String>>, String> {
    let mut flags = Flags {
        device: 0,
        seed: RandomState::new().hash_one(SystemTime::now()) >> 32,
        timeout: Duration::ZERO,
        libcuda: None,
        image: None,
        fail_fast: false,
        trace: false,
        fork: true,
        classic: false,
        extras: true,
        cases: cases.to_vec(),
    };
    let (is_port, mut chosen, mut rest) = (cases.is_empty(), Vec::new(), Vec::new());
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
            "--fail-fast" => flags.fail_fast = true,
            "--trace" => flags.trace = true,
            "--no-fork" => flags.fork = false,
            "--version" => return Ok(Request::Version),
            "--no-extras" if is_port => flags.extras = false,
            "--classic" if is_port => (flags.classic, flags.extras) = (true, false),
            "--list" if !is_port => return Ok(Request::Print(cases.join("\n"))),
            "--case" if !is_port => {
                let known = format!("one of {}", cases.join(", "));
                chosen
                    .push(read(&flag, value()?, &known, |text| cases.iter().position(|case| *case == text))?);
            }
            _ => rest.extend(
                [flag.clone()].into_iter().chain(attached.take().map(|value| value.to_string_lossy().into())),
            ),
        }
        if attached.is_some() {
            return Err(format!("{flag} takes no value"));
        }
    }
    if !chosen.is_empty() {
        flags.cases =
            (0..cases.len()).filter(|index| chosen.contains(index)).map(|index| cases[index]).collect();
    }
    if flags.timeout.is_zero() {
        let text = std::env::var_os("PROBE_TIMEOUT").filter(|text| !text.is_empty()).unwrap_or("60".into());
        flags.timeout = read("PROBE_TIMEOUT", text, "seconds, above 0", seconds)?;
    }
    Ok(Request::Run(flags, rest))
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

fn seed(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Reads `90` or `0.5`, to the millisecond. The standard float parser would add 20 KB to each probe.
pub fn seconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let whole: u32 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    let milliseconds: u64 = fraction
        .bytes()
        .all(|byte| byte.is_ascii_digit())
        .then(|| format!("{fraction:0<3.3}"))?
        .parse()
        .ok()?;
    Some(Duration::from_millis(u64::from(whole) * 1000 + milliseconds)).filter(|time| !time.is_zero())
}

fn image_kind(text: &str) -> Option<ImageKind> {
    match text {
        "cubin" => Some(ImageKind::Cubin),
        "ptx" => Some(ImageKind::Ptx),
        _ => None,
    }
}

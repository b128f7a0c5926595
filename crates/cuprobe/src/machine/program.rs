//! Finds the program that a word on the command line stands for.

use crate::cli::console;
use crate::cli::text::bytes_contain;
use crate::error::{Error, Result};
use crate::files;
use crate::machine::process;
use probe_core::contract::{MAX_HANGS_VARIABLE, PROBE_MARK};
use std::ffi::{OsStr, OsString};
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const KNOWN: &[&str] = include!(concat!(env!("OUT_DIR"), "/probes.rs"));

/// The probe that can search, and test a CUDA runtime.
pub const SEARCHER: &str = "call_sequence";
/// The name of its results when it tests a runtime.
pub const THROUGH_RUNTIME: &str = "call_sequence.libcudart";

/// The probe that takes `--libraries`.
pub const LIBRARY_TESTER: &str = "vendor_libraries";

/// The probe that needs a recording, and so is not among those of a default run.
pub const REPLAYER: &str = "trace_replay";

/// Each hang costs a whole timeout, so in a probe that cuprobe starts by name, this hang and each later one ends its
/// family of cases.
pub const MOST_HANGS: u32 = 3;

/// The name of the search that a soak adds to the results of this name, if it adds one.
pub fn search_name(results: &str) -> Option<String> {
    let can_search = results == SEARCHER || results.starts_with(THROUGH_RUNTIME);
    can_search.then(|| format!("{results}.search"))
}

#[derive(Clone)]
pub struct Program {
    /// As the user gave it.
    pub word: OsString,
    /// Its file on this side, which a guest can be sent. `None` leaves the search to `PATH`.
    pub file: Option<PathBuf>,
    /// Whether it takes the probes' flags and keeps their contract.
    pub is_ours: bool,
}

impl Program {
    /// The name of a probe beside cuprobe is that probe; any other word means what it does to a shell.
    pub fn find(word: &OsStr) -> Self {
        let file = match word.as_bytes().contains(&b'/') {
            true => Some(PathBuf::from(word)).filter(|path| path.is_file()),
            false => beside_us(word),
        };
        let is_ours = file.as_deref().is_some_and(is_our_probe);
        Self { word: word.into(), file, is_ours }
    }

    /// A probe asked for by name or path, which must exist.
    pub fn named(word: &str) -> Result<Self> {
        let program = Self::find(word.as_ref());
        match program.file {
            Some(_) => Ok(program),
            None if word.starts_with(THROUGH_RUNTIME) => {
                Err(Error::usage(format!("{word} needs --libcudart, to say which runtime it is to test")))
            }
            None if word.contains('/') => Err(Error::usage(format!("{word}: no such file"))),
            None if KNOWN.contains(&word) => {
                Err(Error::usage(format!("{word} is not beside cuprobe; copy it there, or give its path")))
            }
            None => Err(Error::usage(format!(
                "no probe is called {word}; the probes are {}\n\
                 For a probe with its own arguments, or any other program, write `cuprobe run -- COMMAND ARGS`.",
                KNOWN.join(" ")
            ))),
        }
    }

    pub fn name(&self) -> String {
        let name = Path::new(&self.word).file_name().unwrap_or(&self.word);
        name.to_string_lossy().into()
    }

    /// Our probes time themselves, so they are told; any other program only gets a deadline.
    pub fn pass_timeout(&self, args: &mut Vec<OsString>, timeout: Option<Duration>) {
        if let Some(timeout) = timeout.filter(|_| self.is_ours && !has_flag(args, "--timeout")) {
            args.extend(["--timeout".into(), timeout.as_secs_f64().to_string().into()]);
        }
    }

    pub fn pass_fail_fast(&self, args: &mut Vec<OsString>) {
        if self.is_ours && !has_flag(args, "--fail-fast") {
            args.push("--fail-fast".into());
        }
    }

    /// Whether, after a failure, it would go on for many minutes and show no further case.
    pub fn must_fail_fast(&self) -> bool {
        self.is_ours && self.name() == "wedge_recover"
    }

    pub fn is_a_script(&self) -> bool {
        self.file.as_ref().is_some_and(|file| files::read_start(file, 2).is_ok_and(|start| start == b"#!"))
    }

    pub fn local_path(&self) -> &OsStr {
        self.file.as_ref().map_or(&self.word, |file| file.as_os_str())
    }
}

/// The environment variable that tells a probe of [`MOST_HANGS`].
pub fn limit_on_hangs() -> (String, String) {
    (MAX_HANGS_VARIABLE.into(), MOST_HANGS.to_string())
}

pub fn has_flag(args: &[OsString], flag: &str) -> bool {
    (args.iter()).any(|arg| arg.to_string_lossy().split('=').next() == Some(flag))
}

fn is_known(name: &OsStr) -> bool {
    KNOWN.iter().any(|&known| name == known)
}

fn beside_us(name: &OsStr) -> Option<PathBuf> {
    let own = process::own_path().ok()?;
    let path = Some(own.with_file_name(name)).filter(|path| is_known(name) || is_our_probe(path))?;
    let owner = path.symlink_metadata().ok()?.uid();
    let anyone_can_plant = files::folder_of(&own).metadata().ok()?.mode() & 0o002 != 0;
    let trusted = [0, rustix::process::geteuid().as_raw(), own.metadata().ok()?.uid()];
    if anyone_can_plant && !trusted.contains(&owner) {
        console::warn(&format!("ignoring {}: another user put it there", path.display()));
        return None;
    }
    path.is_file().then_some(path)
}

/// Looks in the file for the mark. A script with a known name is taken to wrap that probe.
///
/// The name is not enough: the C originals have the same names, and one reads `--fail-fast` as
/// "0 iterations" and passes. Nor can we ask with a flag, since that would run them.
fn is_our_probe(path: &Path) -> bool {
    // Stored backwards, or else cuprobe's own file would hold the mark.
    static BACKWARDS: [u8; PROBE_MARK.len()] = {
        let mut bytes = [0; PROBE_MARK.len()];
        let mut index = 0;
        while index < bytes.len() {
            bytes[index] = PROBE_MARK.as_bytes()[PROBE_MARK.len() - 1 - index];
            index += 1;
        }
        bytes
    };
    let mark: String = std::hint::black_box(&BACKWARDS).iter().rev().map(|&byte| char::from(byte)).collect();
    let has_known_name = path.file_name().is_some_and(is_known);
    path.is_file()
        && files::read_start(path, 64 << 20)
            .is_ok_and(|code| (has_known_name && code.starts_with(b"#!")) || bytes_contain(&code, &mark))
}

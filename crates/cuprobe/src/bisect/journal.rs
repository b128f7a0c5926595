//! The state file: a header and then one event a line, only ever appended to, and synced.
//!
//! Fields may be added within a format version; none is removed or redefined.

use super::bug::Bug;
use super::run::Run;
use crate::cli::text::quote_if_printable;
use crate::error::{Error, Result};
use crate::files;
use crate::files::secrets::via_as_stored;
use crate::report::Stamp;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const FORMAT: &str = "cuprobe-bisect";
const FORMAT_VERSION: u32 = 1;
/// Part of the format, and not read back.
const RULES: &str = "one-bug";
const LARGEST_FILE_MIB: u64 = 256;

/// The settings that identify a search. They are the state file's first line.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub versions: Vec<String>,
    /// As a shell command.
    pub command: String,
    pub bad: Option<String>,
    pub switch: Option<String>,
    pub manual: bool,
    pub ssh: Option<String>,
    #[serde(default)]
    pub via: Option<String>,
    #[serde(default)]
    pub commits: Option<String>,
}

/// The command in [`Identity`]. A stored search is matched by this text, so its quoting must never change.
pub fn command_as_stored(words: &[OsString]) -> String {
    let quote = |word: &OsString| {
        quote_if_printable(word).unwrap_or_else(|| format!("$'{}'", word.as_bytes().escape_ascii()))
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[derive(Serialize)]
struct Header<'a> {
    format: &'a str,
    format_version: u32,
    #[serde(flatten)]
    identity: &'a Identity,
    rules: &'a str,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// The user was told to install this version.
    Asked {
        version: String,
    },
    /// The switch hook is about to start.
    Switching {
        version: String,
        boot_id: Option<String>,
    },
    /// This version is now the one under test.
    Switched {
        version: String,
    },
    Untestable {
        version: String,
        reason: String,
    },
    /// A run is about to start.
    Running {
        version: String,
        boot_id: Option<String>,
    },
    Ran {
        version: String,
        #[serde(flatten)]
        run: Run,
    },
    /// The run in flight never ended. Unless the machine went down, cuprobe was killed.
    Lost {
        version: String,
        machine_down: bool,
    },
    /// From here on, this is the bug that is searched for.
    Following(Bug),
    /// The step in flight was called off, and says nothing about its version.
    Cancelled,
    /// Untestable versions get another chance.
    Retry,
    /// The line before was cut short by a crash.
    Torn,
}

impl Identity {
    /// `None` for a file that is absent or unreadable. [`Journal::open`] reports any error.
    pub fn of_begun_search(path: &Path) -> Option<Self> {
        let file = File::open(Some(path).filter(|path| path.is_file())?).ok()?;
        let header = BufReader::new(file.take(LARGEST_FILE_MIB << 20)).lines().next()?.ok()?;
        serde_json::from_str(&header).ok()
    }

    fn difference(&self, other: &Self) -> Option<&'static str> {
        let differences = [
            (self.versions != other.versions, "version list"),
            (self.command != other.command, "command"),
            (self.bad != other.bad, "--bad"),
            (self.switch != other.switch, "--switch"),
            (self.manual != other.manual, "--manual"),
            (self.ssh != other.ssh, "--ssh"),
            (self.via.as_deref().map(via_as_stored) != other.via, "--via"),
        ];
        differences.into_iter().find_map(|(differs, what)| differs.then_some(what))
    }
}

pub struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Opens or starts the file, and hands each of its events to `replay`.
    pub fn open(
        path: &Path,
        identity: &Identity,
        replay: impl FnMut(&Event) -> std::result::Result<(), String>,
    ) -> Result<Self> {
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Error::file(path, "is not a regular file"));
        }
        let file = File::options().append(true).create(true).open(path);
        let file = file.map_err(|error| Error::file(path, error))?;
        if !files::try_lock(&file) {
            return Err(Error::file(path, "is in use by another cuprobe"));
        }
        let content = files::read(path, LARGEST_FILE_MIB)?;
        let mut journal = Self { file, path: path.into() };

        let header =
            line(&Header { format: FORMAT, format_version: FORMAT_VERSION, identity, rules: RULES })?;
        if let Some(unwritten) = header.strip_prefix(content.as_slice()) {
            journal.write(unwritten)?;
            files::sync_folder_of(path);
            return Ok(journal);
        }
        let mut lines = content.split_inclusive(|&byte| byte == b'\n');
        check_header(path, lines.next().unwrap_or_default(), identity)?;
        let is_torn = read_events(path, lines, replay)?;
        let mut repair = if content.ends_with(b"\n") { Vec::new() } else { vec![b'\n'] };
        if is_torn {
            repair.extend(line(&Event::Torn)?);
        }
        journal.write(&repair)?;
        Ok(journal)
    }

    pub fn append(&mut self, event: &Event) -> Result<()> {
        self.write(&line(event)?)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all(bytes).and_then(|()| self.file.sync_data());
        written.map_err(|error| Error::cannot_save(&self.path, error))
    }
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok((serde_json::to_string(value)? + "\n").into())
}

fn check_header(path: &Path, header: &[u8], identity: &Identity) -> Result<()> {
    let stamp = serde_json::from_slice::<Stamp>(header).ok().filter(|stamp| stamp.format == FORMAT);
    let problem = match (stamp, serde_json::from_slice::<Identity>(header)) {
        (Some(Stamp { format_version, .. }), _) if format_version != FORMAT_VERSION => {
            format!("format version {format_version} needs a newer cuprobe")
        }
        (Some(_), Ok(found)) => match found.difference(identity) {
            Some(what) => {
                format!("from a different search, with another {what}; name a new state file")
            }
            None => return Ok(()),
        },
        _ => "not a state file of `cuprobe bisect`; name a new one".into(),
    };
    Err(Error::line(path, 1, problem))
}

/// Returns whether the file ends in a torn line. One anywhere else must be marked as torn.
fn read_events<'a>(
    path: &Path,
    lines: impl Iterator<Item = &'a [u8]>,
    mut replay: impl FnMut(&Event) -> std::result::Result<(), String>,
) -> Result<bool> {
    let mut unreadable = None;
    for (line, number) in lines.zip(2..) {
        match (serde_json::from_slice(line), unreadable) {
            (Err(_), _) => unreadable = unreadable.or(Some(number)),
            (Ok(Event::Torn), _) => unreadable = None,
            (Ok(_), Some(number)) => return Err(Error::line(path, number, "the line is damaged")),
            (Ok(event), None) => replay(&event).map_err(|why| Error::line(path, number, why))?,
        }
    }
    Ok(unreadable.is_some())
}

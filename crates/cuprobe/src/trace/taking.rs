//! Getting a new trace into its file, from this machine or from a guest.

use super::in_guest::Channel;
use super::record::{self, Company, Plan};
use crate::cli::{console, interruption};
use crate::error::{Error, Result};
use crate::files::output::Output;
use crate::files::{self, Destination};
use crate::machine::guest::{Address, Guest};
use crate::machine::process::Ending;
use crate::machine::program::Program;
use recording::file::BLOCK_BYTES;
use recording::file::header::MARK;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;
use tempfile::TempDir;

/// Where a new trace goes.
pub struct Place {
    pub path: PathBuf,
    output: Output,
    /// It holds a trace that is not to be saved.
    _folder: Option<TempDir>,
}

impl Place {
    pub fn new(save: Option<&Path>) -> Result<Self> {
        let (path, folder) = match save {
            Some(path) => (path.into(), None),
            None => {
                let folder = files::private_folder(&std::env::temp_dir());
                let folder = folder
                    .map_err(|error| Error::CannotTest(format!("{error}; name another folder in TMPDIR")))?;
                (folder.path().join("trace"), Some(folder))
            }
        };
        let output = Output::new(&path, MARK)?;
        let Destination::File(path) = &output.destination else {
            return Err(Error::file(
                &path,
                "a trace is written in place, so it needs a file, and not a pipe",
            ));
        };
        Ok(Self { path: path.clone(), output, _folder: folder })
    }
}

impl Company for Place {
    fn create(&mut self, header: &[u8]) -> Result<PathBuf> {
        self.output.lock()?;
        self.output.save(header, false)?;
        Ok(self.path.clone())
    }

    fn start(&mut self, command: &mut Command) -> io::Result<Child> {
        command.spawn()
    }

    fn next_signal(&mut self) -> Option<i32> {
        interruption::take()
    }

    fn notice(&mut self, text: &str) {
        console::warn(text);
    }
}

/// Gives `Exited(0)` if `place` now has the trace.
pub fn take(plan: Plan, program: &Program, address: Option<Address>, place: &mut Place) -> Result<Ending> {
    let Some(mut address) = address else { return record::record(&plan, &std::env::temp_dir(), place) };
    address.outlives_ctrl_c = true;
    let mut file: Option<File> = None;
    let mut on_piece = |channel, bytes: &[u8]| match channel {
        Channel::Output => console::write_bytes(bytes),
        Channel::Errors => io::stderr().write_all(bytes).or(Ok(())),
        Channel::Trace => {
            let mut block = bytes.to_vec();
            block.resize(BLOCK_BYTES, 0);
            match &mut file {
                Some(file) => {
                    file.write_all(&block).map_err(|error| Error::cannot_save(&place.path, error))?
                }
                None => file = Some(File::options().append(true).open(place.create(&block)?)?),
            }
            Ok(())
        }
    };
    Guest::connect(&address, Duration::ZERO)?.trace(program, plan, &mut on_piece)
}

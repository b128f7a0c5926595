//! A result file, which is saved again and again while a run goes on.

use crate::cli::console;
use crate::cli::text::bytes_contain;
use crate::error::{Error, Result};
use crate::files::{self, Destination, Fill, drafts};
use std::fs::{self, File};
use std::path::Path;

pub struct Output {
    pub destination: Destination,
    /// The file that has the name now, with a lock that keeps another cuprobe away.
    locked: Option<File>,
    /// Whether the file is of this run, and says that the run has not ended.
    says_unfinished: bool,
    /// Whether a pipe or a device has been written to. It is written only once.
    is_sent: bool,
}

impl Output {
    /// Refuses a file that has content, unless `mark` near its start shows that it is ours.
    pub fn new(path: &Path, mark: &str) -> Result<Self> {
        let destination = Destination::new(path)?;
        if let Destination::File(file) = &destination
            && file.exists()
        {
            let start = files::read_start(file, 256).map_err(|error| Error::file(path, error))?;
            if !start.is_empty() && !bytes_contain(&start, mark) {
                return Err(Error::file(path, "exists and is not an earlier result; choose another name"));
            }
        }
        Ok(Self { destination, locked: None, says_unfinished: false, is_sent: false })
    }

    /// Makes the file ours until this process ends.
    pub fn lock(&mut self) -> Result<()> {
        let Destination::File(path) = &self.destination else { return Ok(()) };
        drafts::remove_leftovers(files::folder_of(path));
        self.locked = files::lock_by_name(path).map_err(|error| Error::cannot_save(path, error))?;
        match self.locked {
            Some(_) => Ok(()),
            None => Err(Error::file(path, "is in use by another cuprobe; give each run a file of its own")),
        }
    }

    /// A pipe or a device cannot be rewritten, so it gets one version, when the run has ended.
    pub fn save(&mut self, content: &[u8], is_last: bool) -> Result<()> {
        let Destination::File(path) = &self.destination else {
            if !is_last || self.is_sent {
                return Ok(());
            }
            self.is_sent = true;
            return write(&self.destination, content);
        };
        match files::replace(path, content) {
            Ok(file) => {
                self.locked = Some(file);
                self.says_unfinished = !is_last;
                Ok(())
            }
            Err(error) => {
                if !self.says_unfinished {
                    // It holds an earlier verdict, which would be taken for that of this run.
                    let _ = fs::remove_file(path).or_else(|_| File::create(path).map(drop));
                }
                Err(Error::cannot_save(path, error))
            }
        }
    }
}

/// Saves something that is written only once.
pub fn write(destination: &Destination, content: &[u8]) -> Result<()> {
    write_with(destination, &mut |out| out.write_all(content))
}

pub fn write_with(destination: &Destination, fill: Fill) -> Result<()> {
    match destination {
        Destination::StandardOutput => console::write_with(fill),
        Destination::File(path) => {
            files::replace_with(path, fill).map(drop).map_err(|error| Error::cannot_save(path, error))
        }
        Destination::Stream(path) => (File::options().append(true).open(path))
            .and_then(|stream| files::fill_buffered(stream, fill))
            .map_err(|error| Error::cannot_save(path, error)),
    }
}

//! A recording on the disk, and the files by which workers hand data to their parent.

use recording::replay::file::{Index, Reader, Refusal};
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One that has been checked.
pub struct Recording {
    pub path: PathBuf,
    pub index: Arc<Index>,
}

/// For what was there when the file was checked.
pub const UNCHANGED: &str = "the recording cannot be read any more";

impl Recording {
    pub fn open(path: &Path) -> Result<Recording, Refusal> {
        // Opening a pipe would block, and each worker reads the file anew.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("a recording must be a plain file").into());
        }
        Ok(Recording { path: path.into(), index: Index::of(&mut File::open(path)?)? })
    }

    pub fn reader(&self) -> Reader<File> {
        Reader::new(self.index.clone(), File::open(&self.path).expect(UNCHANGED))
    }
}

/// Only its owner can read it, since it holds a program's data.
pub fn create_private(path: &Path) -> io::Result<BufWriter<File>> {
    _ = fs::remove_file(path);
    File::options().write(true).create_new(true).mode(0o600).open(path).map(BufWriter::new)
}

/// A private folder, which is removed when it is dropped.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn within(parent: &Path) -> io::Result<Scratch> {
        let nanos = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
        let path = parent.join(format!("trace_replay.{}.{nanos}", std::process::id()));
        DirBuilder::new().mode(0o700).create(&path).map(|()| Scratch(path))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

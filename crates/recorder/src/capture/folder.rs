//! The folder in which cuprobe awaits the steps and the notes.

use recording::replay::notes::{FOLDER_LINK, LIMITS_FILE, NOTES_FILE, Note};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

pub struct Folder {
    path: PathBuf,
    pub most_launches: u64,
    pub most_bytes: u64,
    noted: Mutex<Vec<Note>>,
}

/// The file is opened anew for each write. A descriptor that we kept could be closed and reused by the program.
pub struct Appender(PathBuf);

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        File::options().append(true).open(&self.0)?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Folder {
    /// `None` under `cuprobe trace`.
    pub fn get() -> Option<&'static Folder> {
        static FOLDER: OnceLock<Option<Folder>> = OnceLock::new();
        FOLDER.get_or_init(Folder::open).as_ref()
    }

    fn open() -> Option<Folder> {
        let path = crate::beside_this_library(FOLDER_LINK)?;
        let limits = std::fs::read_to_string(path.join(LIMITS_FILE)).ok()?;
        let (launches, bytes) = limits.split_once(' ')?;
        // SAFETY: the handler stays loaded.
        unsafe { libc::pthread_atfork(None, None, Some(super::start_child)) };
        Some(Folder {
            path,
            most_launches: launches.parse().ok()?,
            most_bytes: bytes.parse().ok()?,
            noted: Mutex::default(),
        })
    }

    /// A new file for this process's steps, and its name. A process that calls `exec` keeps its id, and needs another.
    pub fn create(&self) -> io::Result<(Appender, String)> {
        let mut names = (0..).map(|attempt| format!("{}-{attempt}", std::process::id()));
        let name = names.find(|name| !self.path.join(name).exists()).unwrap_or_default();
        File::options().write(true).create_new(true).mode(0o600).open(self.path.join(&name))?;
        Ok((Appender(self.path.join(&name)), name))
    }

    pub fn note(&self, note: &Note) {
        let line = note.to_string().replace(char::is_control, " ") + "\n";
        let is_lost = Appender(self.path.join(NOTES_FILE)).write_all(line.as_bytes()).is_err();
        // On a full disk this still works, and tells cuprobe that the recording is not to be believed.
        if is_lost {
            _ = std::fs::remove_file(self.path.join(LIMITS_FILE));
        }
    }

    pub fn note_once(&self, note: Note) {
        // The lock is never waited for, since a fork may have left it locked.
        if let Ok(mut noted) = self.noted.try_lock() {
            if noted.contains(&note) {
                return;
            }
            noted.push(note.clone());
        }
        self.note(&note);
    }
}

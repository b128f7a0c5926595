//! Reading the user's files within a limit, and saving ours so that a crash leaves a whole one.

use crate::error::{Error, Result};
use crate::text::bytes_contain;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub fn read_start(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read(path: &Path, most_mib: u64) -> Result<Vec<u8>> {
    let most = most_mib << 20;
    let bytes = read_start(path, most + 1).map_err(|error| Error::file(path, error))?;
    if bytes.len() as u64 > most {
        return Err(Error::file(path, format!("larger than {most_mib} MiB")));
    }
    Ok(bytes)
}

/// Text as editors save it: UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path, most_mib: u64) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read(path, most_mib)?).0.into_owned())
}

pub fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if folder != Path::new("") => folder,
        _ => Path::new("."),
    }
}

/// Makes a new name durable. Shared folders of guests may refuse, which is no reason to stop.
pub fn sync_folder_of(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

/// A file that is saved again and again while a run goes on.
#[derive(PartialEq)]
pub struct Output {
    path: PathBuf,
    /// A pipe or a device cannot be rewritten, so it gets only the last version.
    is_stream: bool,
}

impl Output {
    /// Refuses a file that has content, unless `mark` near its start shows that it is ours.
    pub fn claim(path: &Path, mark: &str) -> Result<Self> {
        let failed = |error| Error::file(path, error);
        let names_a_descriptor =
            ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name));
        let resolved = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(Error::file(path, "is a folder")),
            Ok(found) if !found.is_file() || names_a_descriptor => {
                return Ok(Self { path: path.into(), is_stream: true });
            }
            Ok(_) => {
                let start = read_start(path, 256).map_err(failed)?;
                if !start.is_empty() && !bytes_contain(&start, mark) {
                    let problem = "exists and is not an earlier result; choose another name";
                    return Err(Error::file(path, problem));
                }
                path.canonicalize().map_err(failed)?
            }
            Err(error) => {
                // A link to a file that is yet to be made stays a link.
                let target = fs::read_link(path).map(|target| folder_of(path).join(target));
                let path = target.as_deref().unwrap_or(path);
                let name = path.file_name().ok_or(error).map_err(failed)?;
                folder_of(path).canonicalize().map_err(failed)?.join(name)
            }
        };
        Ok(Self { path: resolved, is_stream: false })
    }

    pub fn save(&self, content: &[u8], is_last: bool) -> Result<()> {
        let saved = match (self.is_stream, is_last) {
            (false, _) => self.replace(content),
            (true, true) => (File::options().append(true).open(&self.path))
                .and_then(|mut stream| stream.write_all(content)),
            (true, false) => Ok(()),
        };
        saved.map_err(|error| Error::file(&self.path, format!("cannot save: {error}")))
    }

    fn replace(&self, content: &[u8]) -> io::Result<()> {
        let permissions = fs::metadata(&self.path).map(|old| old.permissions());
        let mut draft = tempfile::Builder::new()
            .prefix(".cuprobe")
            .permissions(permissions.unwrap_or(Permissions::from_mode(0o666)))
            .tempfile_in(folder_of(&self.path))?;
        draft.write_all(content)?;
        draft.as_file().sync_all()?;
        draft.persist(&self.path)?;
        sync_folder_of(&self.path);
        Ok(())
    }
}

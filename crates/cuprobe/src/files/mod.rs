//! Reading the user's files within a limit, and saving ours so that a crash leaves a whole one.

pub mod drafts;
pub mod output;
pub mod secrets;

use crate::error::{Error, Result};
use rustix::fs::{FlockOperation, flock};
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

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

/// A line of a file that a person has typed.
pub struct TypedLine {
    pub number: usize,
    /// The whole line.
    pub text: String,
    /// Without the comment, and without the blanks around it.
    pub content: String,
    /// From the `#` on.
    pub comment: String,
}

/// The lines of a text, whichever line ends it has. A `#` starts a comment unless it is inside a word,
/// as in `pr#12`.
pub fn read_typed(path: &Path, most_mib: u64) -> Result<Vec<TypedLine>> {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}' | '\u{1a}');
    let text = read_text(path, most_mib)?.replace("\r\n", "\n");
    let mut lines = Vec::new();
    for (line, number) in text.split_terminator(['\n', '\r']).zip(1..) {
        let starts_word = |&at: &usize| line[..at].chars().next_back().is_none_or(is_blank);
        let comment_start = line.match_indices('#').map(|(at, _)| at).find(starts_word);
        let (content, comment) = line.split_at(comment_start.unwrap_or(line.len()));
        lines.push(TypedLine {
            number,
            text: line.trim_end_matches(is_blank).into(),
            content: content.trim_matches(is_blank).into(),
            comment: comment.trim_end_matches(is_blank).into(),
        });
    }
    Ok(lines)
}

/// Nobody else can read it, or put a library into it. It is removed when it is dropped.
pub fn private_folder(parent: &Path) -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("cuprobe.")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(std::path::absolute(parent)?)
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

/// Returns false if another process has the file locked. On a file system without locks, it returns true.
pub fn try_lock(file: &File) -> bool {
    flock(file, FlockOperation::NonBlockingLockExclusive) != Err(rustix::io::Errno::AGAIN)
}

/// Where something is to be saved.
#[derive(PartialEq)]
pub enum Destination {
    /// Asked for with `-`.
    StandardOutput,
    /// A pipe or a device.
    Stream(PathBuf),
    /// With its links followed.
    File(PathBuf),
}

impl Destination {
    pub fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::StandardOutput);
        }
        let failed = |error| Error::file(path, error);
        let names_a_descriptor =
            ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name));
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => Err(Error::file(path, "is a folder")),
            Ok(found) if !found.is_file() || names_a_descriptor => Ok(Self::Stream(path.into())),
            Ok(_) => Ok(Self::File(path.canonicalize().map_err(failed)?)),
            Err(error) => {
                // A link to a file that is yet to be made stays a link.
                let target = fs::read_link(path).map(|target| folder_of(path).join(target));
                let path = target.as_deref().unwrap_or(path);
                let name = path.file_name().ok_or(error).map_err(failed)?;
                Ok(Self::File(folder_of(path).canonicalize().map_err(failed)?.join(name)))
            }
        }
    }
}

/// Locks the file that has this name, and makes an empty one if need be. `None` if another process has it locked.
pub fn lock_by_name(path: &Path) -> io::Result<Option<File>> {
    let file = File::open(path).or_else(|_| File::options().append(true).create(true).open(path))?;
    // The other process may have replaced the file, and so unlocked it, since it was opened.
    let is_ours = try_lock(&file) && file.metadata()?.ino() == path.metadata()?.ino();
    Ok(is_ours.then_some(file))
}

/// Replaces the file atomically, and keeps its mode and owner. The new one stays locked until the returned handle
/// is dropped.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    replace_with(path, &mut |out| out.write_all(content))
}

/// Writes content that may be too large for memory.
pub type Fill<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

pub fn fill_buffered(out: impl Write, fill: Fill) -> io::Result<()> {
    let mut out = io::BufWriter::new(out);
    fill(&mut out).and_then(|()| out.flush())
}

/// The same as [`replace`].
pub fn replace_with(path: &Path, fill: Fill) -> io::Result<File> {
    let old = fs::metadata(path).ok();
    let mut draft = drafts::new(folder_of(path), old.as_ref().map_or(0o666, |old| old.mode()))?;
    if let Some(old) = old {
        // Only root may give a file away, and some shared folders have no modes.
        let _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        let _ = draft.as_file().set_permissions(old.permissions());
    }
    fill_buffered(&mut draft, fill)?;
    draft.as_file().sync_all()?;
    let file = draft.persist(path)?;
    sync_folder_of(path);
    Ok(file)
}

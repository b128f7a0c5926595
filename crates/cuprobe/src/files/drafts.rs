//! The file in which a new version is written before it takes the old one's name. One is left if cuprobe is killed.

use crate::files::try_lock;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use tempfile::NamedTempFile;

const PREFIX: &str = ".cuprobe";
const LENGTH_OF_THE_REST: usize = 6;

/// It is locked, which shows that it is in use.
pub fn new(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    loop {
        let mut builder = tempfile::Builder::new();
        // The digit keeps the name from being a word.
        builder.prefix(PREFIX).rand_bytes(LENGTH_OF_THE_REST - 1).suffix("0");
        let draft = builder.permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
        // Another cuprobe may have taken it for a leftover just before.
        if try_lock(draft.as_file()) && draft.as_file().metadata()?.nlink() > 0 {
            return Ok(draft);
        }
    }
}

/// A name such as `.cuprobeconfig` is the user's.
fn is_a_drafts_name(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|rest| {
        let is_a_word = rest.starts_with(char::is_alphabetic)
            && rest.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
        rest.len() == LENGTH_OF_THE_REST
            && rest.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && !is_a_word
    })
}

pub fn remove_leftovers(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_a_draft = entry.file_name().to_str().is_some_and(is_a_drafts_name);
        if is_a_draft
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && try_lock(&file)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

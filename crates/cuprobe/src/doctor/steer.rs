//! Shell commands that make the loader take a certain file.

use super::libraries::{Kind, Library};
use crate::cli::text::quote;
use crate::files;
use crate::machine::loader;
use crate::machine::root::Root;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Commands that make the loader resolve each name in `wanted` to its library. They delete no library.
pub fn commands(root: &Root, wanted: &[(&str, &Library)]) -> String {
    let mut commands = Vec::new();
    let mut folders = loader::variable_folders();
    for &(name, library) in wanted {
        let link = library.folder().join(name);
        let lacks_link = !library.is_at(&link);
        if lacks_link {
            // A file in the link's place is kept as a backup.
            let flags = if link.is_file() && !link.is_symlink() { "-sfb" } else { "-sf" };
            commands.push(format!("sudo ln {flags} {} {}", quote(&library.path), quote(&link)));
        }
        let before = folders.len();
        folders.retain(|folder| !is_dispensable(&folder.join(name), library));
        // If we found nothing to change, our model of the search is wrong, as with a stale cache. Putting the
        // folder first works regardless.
        let has_changed = lacks_link || folders.len() < before;
        if !has_changed || !is_chosen(root, &folders, name, library) {
            folders.retain(|folder| folder != library.folder());
            folders.insert(0, library.folder().into());
        }
    }
    let value = folders.iter().map(|folder| folder.as_os_str()).collect::<Vec<_>>().join(OsStr::new(":"));
    if commands.is_empty() || folders != loader::variable_folders() {
        commands.push(match folders.is_empty() {
            true => "unset LD_LIBRARY_PATH".into(),
            false => format!("export LD_LIBRARY_PATH={}", quote(value)),
        });
    }
    commands.join(" && ")
}

/// Whether the rival's folder can be dropped from the search path. Only one of stubs or compatibility
/// libraries can; any other may hold libraries that the user needs.
fn is_dispensable(rival: &Path, wanted: &Library) -> bool {
    Library::at(rival, true).is_some_and(|rival| {
        matches!(rival.kind, Kind::Stub | Kind::Compatibility) && rival.folder() != wanted.folder()
    })
}

/// Whether the search ends at `library`, once that has its link.
fn is_chosen(root: &Root, folders: &[PathBuf], name: &str, library: &Library) -> bool {
    for path in loader::paths_tried(root, folders, name) {
        if files::folder_of(&path).canonicalize().is_ok_and(|folder| folder == library.folder()) {
            return true;
        }
        if loader::stops_at(&path) {
            return library.is_at(&path);
        }
    }
    false
}

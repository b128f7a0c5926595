//! Where glibc's loader looks for a library, worked out without loading anything.

use crate::files;
use crate::machine::architecture::{self, BuiltFor};
use crate::machine::process;
use crate::machine::root::Root;
use std::env::{self, consts::ARCH};
use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// What a file is to the loader.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Native,
    /// For another architecture or word size. The loader passes over it.
    Foreign,
    /// Empty, unreadable, or no ELF file.
    Broken,
}

pub fn format_of(path: &Path) -> Format {
    static OWN: LazyLock<Option<BuiltFor>> =
        LazyLock::new(|| architecture::of_file(&process::own_path().ok()?));
    match (architecture::of_file(path), *OWN) {
        (None, _) => Format::Broken,
        (Some(theirs), Some(ours)) if theirs != ours => Format::Foreign,
        _ => Format::Native,
    }
}

/// The folders of `LD_LIBRARY_PATH`. An empty one is the working folder.
pub fn variable_folders() -> Vec<PathBuf> {
    let value = env::var_os("LD_LIBRARY_PATH").filter(|value| !value.is_empty());
    let folders = value.iter().flat_map(|value| value.as_bytes().split(|byte| b":;".contains(byte)));
    folders.map(|folder| OsStr::from_bytes(folder).into()).collect()
}

/// The libraries that the loader is told to load before all others, by their paths or their names.
pub fn preloads(root: &Root) -> Vec<OsString> {
    let of_the_user = env::var_os("LD_PRELOAD").unwrap_or_default();
    let of_the_system = std::fs::read(root.path("/etc/ld.so.preload")).unwrap_or_default();
    let system_lines =
        of_the_system.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b'#').next());
    let lists = [of_the_user.as_bytes()].into_iter().chain(system_lines);
    let words = lists.flat_map(|list| list.split(|byte| b": \t\n".contains(byte)));
    words.filter(|word| !word.is_empty()).map(|word| OsStr::from_bytes(word).into()).collect()
}

/// The folders that are built into the loader: on Debian's kin, and on the other distributions.
pub fn default_folders() -> [Vec<String>; 2] {
    let multiarch = format!("/lib/{ARCH}-linux-gnu");
    [
        vec![multiarch.clone(), format!("/usr{multiarch}"), "/lib".into(), "/usr/lib".into()],
        vec!["/lib64".into(), "/usr/lib64".into()],
    ]
}

/// The paths that the loader tries for `name`, in its order, if `LD_LIBRARY_PATH` lists `folders`.
pub fn paths_tried(root: &Root, folders: &[PathBuf], name: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folders.iter().map(|folder| folder.join(name)).collect();
    let cache = files::read_start(&root.path("/etc/ld.so.cache"), 16 << 20).unwrap_or_default();
    paths.extend(cached(&cache, name).unwrap_or_default().iter().map(|path| root.path(path)));

    // A loader searches the folder of its own libc, which tells the kind of distribution.
    let has_libc = |set: &&Vec<String>| {
        set.iter().any(|folder| format_of(&root.path(folder).join("libc.so.6")) == Format::Native)
    };
    let sets = default_folders();
    let defaults = sets.iter().find(has_libc).cloned().unwrap_or_else(|| sets.concat());
    paths.extend(defaults.iter().map(|folder| root.path(folder).join(name)));
    paths
}

/// Whether the loader's search ends at this path.
pub fn stops_at(path: &Path) -> bool {
    path.is_file() && format_of(path) != Format::Foreign
}

/// The file that the loader takes for `name`, then those that it shadows.
pub fn search(root: &Root, name: &str) -> Vec<PathBuf> {
    let mut paths = paths_tried(root, &variable_folders(), name);
    paths.retain(|path| stops_at(path));
    paths
}

/// The paths that the cache has for `name`. Searching its strings would be simpler, but only the table
/// has them in the loader's order.
fn cached<'a>(cache: &'a [u8], name: &str) -> Option<Vec<&'a OsStr>> {
    const COUNT_AT: usize = 20;
    const TABLE_AT: usize = 48;
    const ENTRY_BYTES: usize = 24;
    const NAME_IN_ENTRY: usize = 4;
    const PATH_IN_ENTRY: usize = 8;
    // Before glibc 2.32, a table in an older format comes first.
    let cache = &cache[memchr::memmem::find(cache, b"glibc-ld.so.cache1.1")?..];
    let number = |at: usize| Some(u32::from_ne_bytes(*cache.get(at..)?.first_chunk()?) as usize);
    let string = |at| Some(CStr::from_bytes_until_nul(cache.get(number(at)?..)?).ok()?.to_bytes());
    let mut paths = Vec::new();
    for index in 0..number(COUNT_AT)? {
        let entry = TABLE_AT + index * ENTRY_BYTES;
        if string(entry + NAME_IN_ENTRY)? == name.as_bytes() {
            paths.push(OsStr::from_bytes(string(entry + PATH_IN_ENTRY)?));
        }
    }
    Some(paths)
}

//! The copies of libcuda on a machine, found without loading any.

use crate::files;
use crate::machine::loader::{self, Format};
use crate::machine::root::Root;
use probe_core::driver::identity::library_version;
use std::env::consts::ARCH;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const SONAME: &str = "libcuda.so.1";
const TOOLKIT_FOLDERS: [&str; 4] = ["compat", "compat/lib", "compat/lib.real", "lib64/stubs"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Driver,
    Stub,
    Compatibility,
    Wsl,
}

#[derive(Clone)]
pub struct Library {
    /// With links resolved.
    pub path: PathBuf,
    pub version: Option<String>,
    pub kind: Kind,
    pub format: Format,
    /// Whether the loader would take it if nothing came before it.
    pub is_on_search_path: bool,
}

impl Library {
    pub fn at(path: &Path, is_on_search_path: bool) -> Option<Self> {
        let path = path.canonicalize().ok().filter(|path| path.is_file())?;
        let is_in = |folder| path.iter().any(|part| part == folder);
        let folders = [
            ("stubs", Kind::Stub),
            ("compat", Kind::Compatibility),
            ("cuda-compat", Kind::Compatibility),
            ("wsl", Kind::Wsl),
        ];
        let kind =
            folders.into_iter().find(|(folder, _)| is_in(*folder)).map_or(Kind::Driver, |(_, kind)| kind);
        let version = library_version(&path);
        Some(Self { version, format: loader::format_of(&path), path, kind, is_on_search_path })
    }

    pub fn folder(&self) -> &Path {
        files::folder_of(&self.path)
    }

    /// Whether `path` leads to this file.
    pub fn is_at(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| path == self.path)
    }

    pub fn describe(&self) -> String {
        let kind = match self.kind {
            Kind::Driver => "",
            Kind::Stub => ", a toolkit stub",
            Kind::Compatibility => ", a compatibility library",
            Kind::Wsl => ", WSL's",
        };
        let version = self.version.as_deref().unwrap_or("unknown");
        format!("{} (version {version}{kind})", self.path.display())
    }
}

fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Where drivers are put, whether or not the loader has been told.
fn folders(root: &Root) -> Vec<PathBuf> {
    let others = [
        "/usr/lib/wsl/lib",
        "/usr/local/nvidia/lib64",
        "/run/opengl-driver/lib",
        "/opt/cuda/lib64/stubs",
        &format!("/usr/lib/{ARCH}-linux-gnu/nvidia/current"),
        &format!("/usr/lib/{ARCH}-linux-gnu/stubs"),
    ];
    let mut folders: Vec<_> = loader::default_folders().concat().iter().map(|f| root.path(f)).collect();
    folders.extend(others.map(|folder| root.path(folder)));
    for toolkit in entries(&root.path("/usr/local"), "cuda") {
        folders.extend(TOOLKIT_FOLDERS.map(|folder| toolkit.join(folder)));
    }
    let tried = loader::paths_tried(root, &loader::variable_folders(), SONAME);
    folders.extend(tried.iter().map(|path| files::folder_of(path).to_owned()));
    folders
}

/// Every libcuda in sight but `winner`, those on the search path first.
pub fn other_copies(root: &Root, winner: Option<&Library>) -> Vec<Library> {
    let mut folders = folders(root);
    folders.extend(winner.map(|winner| winner.folder().to_owned()));
    let searched = loader::search(root, SONAME).into_iter().map(|path| (path, true));
    let others = folders.iter().flat_map(|folder| entries(folder, "libcuda.so")).map(|path| (path, false));
    let mut seen = Vec::from_iter(winner.map(|winner| winner.path.clone()));
    let mut copies = Vec::new();
    for (path, is_on_search_path) in searched.chain(others) {
        if let Some(path) = path.canonicalize().ok().filter(|path| !seen.contains(path)) {
            copies.extend(Library::at(&path, is_on_search_path));
            seen.push(path);
        }
    }
    copies
}

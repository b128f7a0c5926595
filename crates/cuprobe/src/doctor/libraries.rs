//! The copies of libcuda and of its JIT libraries on a machine, found without loading any.

use crate::files;
use crate::system::Root;
use probe_core::driver::identity::library_version;
use probe_core::driver::jit;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SONAME: &str = "libcuda.so.1";
const DEFAULT_FOLDERS: [&str; 6] =
    ["/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"];
/// Where drivers are put that the loader may not have been told about.
const OTHER_FOLDERS: [&str; 6] = [
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
    "/usr/lib/x86_64-linux-gnu/nvidia/current",
    "/usr/lib/x86_64-linux-gnu/stubs",
    "/opt/cuda/lib64/stubs",
];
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
        Some(Self { version, path, kind, is_on_search_path })
    }

    pub fn folder(&self) -> &Path {
        files::folder_of(&self.path)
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

/// The files called `name` that the loader considers, in its order.
fn search_path(root: &Root, name: &str) -> Vec<PathBuf> {
    let variable = std::env::var_os("LD_LIBRARY_PATH").filter(|folders| !folders.is_empty());
    let mut found: Vec<_> = variable.iter().flat_map(std::env::split_paths).map(|f| f.join(name)).collect();
    // Every format of the cache holds its paths as C strings.
    let cache = files::read_start(&root.path("/etc/ld.so.cache"), 16 << 20).unwrap_or_default();
    let cached = cache.split(|&byte| byte == 0).map(|text| Path::new(OsStr::from_bytes(text)));
    found
        .extend(cached.filter(|path| path.is_absolute() && path.ends_with(name)).map(|path| root.path(path)));
    found.extend(DEFAULT_FOLDERS.map(|folder| root.path(folder).join(name)));
    found.retain(|path| path.is_file());
    found
}

/// Every libcuda in sight but `winner`, those on the search path first.
pub fn other_copies(root: &Root, winner: Option<&Path>) -> Vec<Library> {
    let mut folders: Vec<_> = DEFAULT_FOLDERS.iter().chain(&OTHER_FOLDERS).map(|f| root.path(f)).collect();
    folders.extend(std::env::var_os("LD_LIBRARY_PATH").iter().flat_map(std::env::split_paths));
    for toolkit in entries(&root.path("/usr/local"), "cuda") {
        folders.extend(TOOLKIT_FOLDERS.map(|folder| toolkit.join(folder)));
    }
    let searched = search_path(root, SONAME).into_iter().map(|path| (path, true));
    let others = folders.iter().flat_map(|folder| entries(folder, "libcuda.so")).map(|path| (path, false));
    let mut seen: Vec<PathBuf> = winner.into_iter().map(Path::to_owned).collect();
    let mut copies = Vec::new();
    for (path, is_on_search_path) in searched.chain(others) {
        if let Some(path) = path.canonicalize().ok().filter(|path| !seen.contains(path)) {
            copies.extend(Library::at(&path, is_on_search_path));
            seen.push(path);
        }
    }
    copies
}

/// The JIT libraries that a libcuda of this version opens, and the file that each name leads to.
/// Those beside the file that `--libcuda` names come first.
pub fn jit(
    root: &Root,
    libcuda_flag: Option<&Path>,
    version: Option<&str>,
) -> Vec<(String, Option<Library>)> {
    let branch = version.and_then(|version| version.split('.').next()?.parse().ok()).unwrap_or(0u32);
    let mut names = vec![jit::COMPILER.to_owned()];
    names.extend((branch >= 535).then(|| "libnvidia-nvvm.so.4".into()));
    names.extend(version.filter(|_| branch >= 575).map(|v| format!("libnvidia-gpucomp.so.{v}")));
    let beside = libcuda_flag.map(jit::beside).unwrap_or_default();
    let find = |name: &str| {
        let stem = name.split_inclusive(".so.").next()?;
        let own = beside
            .iter()
            .find(|file| file.file_name().is_some_and(|file| file.as_bytes().starts_with(stem.as_bytes())));
        Library::at(own.or(search_path(root, name).first())?, true)
    };
    names.into_iter().map(|name| (name.clone(), find(&name))).collect()
}

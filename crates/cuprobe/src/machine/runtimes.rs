//! The CUDA runtimes that the loader would give a program, and whether a layer has replaced them. Nothing is loaded.
//!
//! A program may bring a runtime of its own, as Python's wheels do. That one cannot be seen from here.

use super::root::Root;
use super::{elf, loader};
use crate::files;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const NAMES: [&str; 3] = ["libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"];
/// NVIDIA's runtime asks the driver for this private table as it starts.
const PRIVATE_TABLE: [u8; 16] = 0x6bd5fb6c_5bf4_e74a_8987_d93912fd9df9_u128.to_be_bytes();
/// NVIDIA's has under a megabyte.
const MOST_BYTES_READ: u64 = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Libcudart {
    /// The value of `--libcudart` that tests it as a program would get it.
    pub argument: String,
    /// The file that answers first, with links resolved.
    pub path: String,
    pub is_nvidias: bool,
}

impl Libcudart {
    /// With no name, the file is tested alone.
    fn new(file: &Path, name: Option<&str>) -> Libcudart {
        let path = file.canonicalize().unwrap_or(file.into()).display().to_string();
        Libcudart { argument: name.map_or(path.clone(), String::from), path, is_nvidias: is_nvidias(file) }
    }
}

/// From new to old, and each file once.
pub fn find(root: &Root) -> Vec<Libcudart> {
    let mut searched: Vec<(&str, PathBuf)> = Vec::new();
    for name in NAMES {
        let file = loader::search(root, name).first().and_then(|file| file.canonicalize().ok());
        if let Some(file) = file.filter(|file| searched.iter().all(|(_, earlier)| earlier != file)) {
            searched.push((name, file));
        }
    }
    let Some((preloaded, soname)) = first_preloaded(root) else {
        return searched.iter().map(|(_, file)| Libcudart::new(file, None)).collect();
    };
    let is_named_a_runtime = |name: &[u8]| name.starts_with(b"libcudart.so");
    let file_name = preloaded.file_name().unwrap_or_default().as_bytes();
    if is_named_a_runtime(&soname) || (searched.is_empty() && is_named_a_runtime(file_name)) {
        return vec![Libcudart::new(&preloaded, None)];
    }
    // It may pass calls on, so it is tested only with a runtime behind it.
    searched.iter().map(|(name, _)| Libcudart::new(&preloaded, Some(name))).collect()
}

/// The first preloaded library that has calls of the runtime, and its SONAME.
fn first_preloaded(root: &Root) -> Option<(PathBuf, Vec<u8>)> {
    let is_runtime_call = |name: &String| name.trim_start_matches('_').starts_with("cuda");
    preloaded_files(root).into_iter().find_map(|file| {
        let linkage = elf::read(&file).filter(|linkage| linkage.functions.iter().any(is_runtime_call))?;
        Some((file, linkage.soname.unwrap_or_default()))
    })
}

fn preloaded_files(root: &Root) -> Vec<PathBuf> {
    let file = |name: OsString| match name.to_str().filter(|name| !name.contains('/')) {
        Some(name) => loader::search(root, name).into_iter().next(),
        None => Some(name.into()),
    };
    loader::preloads(root).into_iter().filter_map(file).collect()
}

/// A layer has no use for that table in its runtime. It may offer the table, but then it is a driver too.
fn is_nvidias(path: &Path) -> bool {
    let bytes = files::read_start(path, MOST_BYTES_READ).unwrap_or_default();
    let is_a_driver =
        elf::read(path).is_some_and(|linkage| linkage.functions.iter().any(|name| name == "cuInit"));
    memchr::memmem::find(&bytes, &PRIVATE_TABLE).is_some() && !is_a_driver
}
